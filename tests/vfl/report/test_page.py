import re

from tests.jobs import customers, split_job
from tests.running import run
from vfl.report.files import write_report

MARKUP = "<script>alert('x')</script>"


def test_the_page_has_every_part_loads_nothing_and_shows_names_as_text(tmp_path):
    frame = customers().rename(columns={"x0": MARKUP})
    result = run(
        split_job(
            frame.assign(y=frame.y.map({0: "<a>", 1: "<b>&"})),
            "secureboost",
            params={"n_estimators": 3},
        ),
        tmp_path,
    )
    write_report(tmp_path, result.report | {"out": ""})
    page = (tmp_path / "report.html").read_text()
    titles = [
        "worth having?",
        "Loss",
        "ROC",
        "Kolmogorov",
        "Predicted against",
        "Importance",
        "Bytes per link",
        "Time line",
        "What each party learnt",
    ]
    assert all(title in page for title in titles)
    assert page.count("<svg") == 4
    assert "&lt;script&gt;" in page
    assert "&lt;b&gt;&amp;" in page
    assert not re.search(r"<script|<link|<img|src=|href=\"[^#]|url\([^#]", page)
