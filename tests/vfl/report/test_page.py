import re

import pytest

from tests.jobs import customers, holdout, mixed_customers, split_job, with_keys
from tests.running import page_of, run

MARKUP = "<script>alert('x')</script>"


def test_the_page_has_every_part_loads_nothing_and_shows_names_as_text(tmp_path):
    frame = customers().rename(columns={"x0": MARKUP})
    frame = frame.assign(y=frame.y.map({0: "<a>", 1: "<b>&"}))
    job = split_job(frame, "secureboost", params={"n_estimators": 3})
    result = run(with_keys(job, bank={"positive_label": "<b>&"}), tmp_path)
    page_of(result.report, tmp_path)
    page = (tmp_path / "report.html").read_text()
    titles = [
        "The label is",
        "of the rows matched",
        "Gini",
        "worth having?",
        "Cut-offs",
        "Loss",
        "ROC",
        "Kolmogorov",
        "Predicted against",
        "Parameters",
        "Importance",
        "Exposure",
        "What each party learnt",
        "Bytes per link",
        "Time line",
    ]
    assert sorted(titles, key=page.index) == titles
    assert page.count("<svg") == 4
    assert "&lt;script&gt;" in page
    assert "&lt;b&gt;&amp;" in page
    assert not re.search(r"<script|<link|<img|src=|href=\"[^#]|url\([^#]", page)


@pytest.mark.parametrize(
    ("protocol", "params", "part"),
    [("secureboost", {"max_depth": 1}, "Scorecard"), ("vflwc", {"epochs": 3}, "Coefficients")],
)
def test_public_names_and_categories_stay_text_in_every_page_and_table(
    folder, protocol, params, part
):
    frame = mixed_customers().rename(columns={"x0": f"={MARKUP}"})
    train, validation = holdout(frame.assign(x2=f"@{MARKUP}" + frame.x2))
    job = split_job(train, protocol, 1, validation, params=params, scorecard=True)
    job = with_keys(job, host1={"disclose": {"x3": f"+{MARKUP}"}})
    trained = run(job, folder())
    runs = {
        part: trained,
        "Weight of evidence": run(job, folder(), screen=True),
        "The scores against training": run(job, folder(), model=trained.out, reasons=3),
    }
    for title, done in runs.items():
        for name, view in {**done.views, "": done.report}.items():
            page_of(view, done.out / name)
            assert "<script" not in (done.out / name / "report.html").read_text()
        assert title in (done.out / "report.html").read_text()
        tables = [path.read_text() for path in done.out.glob("*/*.csv")]
        assert not [table for table in tables if re.search('(^|,)"?[=+@]', table, re.MULTILINE)]
        assert protocol == "vflwc" or any(f"'={MARKUP}" in table for table in tables)
