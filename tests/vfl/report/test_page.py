import re

import numpy as np
import pytest

from tests.jobs import STACK, customers, holdout, mixed_customers, split_job, with_keys
from tests.running import page_of, run

MARKUP = "<script>alert('x')</script>`x`"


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
            page = page_of(view, done.out / name)
            assert "<script" not in page
            # Our own backticks have become code, and those of the names have not.
            assert "<code>join</code>" in page
            assert "<code>x</code>" not in page
            assert page.count("`") == 2 * page.count("&lt;/script&gt;`x`")
        assert title in (done.out / "report.html").read_text()
        tables = [path.read_text() for path in done.out.glob("*/*.csv")]
        assert not [table for table in tables if re.search('(^|,)"?[=+@]', table, re.MULTILINE)]
        assert protocol == "vflwc" or any(f"'={MARKUP}" in table for table in tables)


@pytest.fixture(scope="module")
def stacked(tmp_path_factory):
    """A job that validates out of time, and its run."""
    frame = customers(500).assign(week=np.arange(500) // 10)
    job = split_job(frame, STACK, [["x2", "x3"]], params={"n_estimators": 3}, backend="plain")
    later = {"validate_from": {"column": "week", "value": 40}, "predict": frame[["id", "x0", "x1"]]}
    job = with_keys(job, bank=later)
    return job, run(job, tmp_path_factory.mktemp("stacked"))


def test_code_in_warnings_and_cures_is_marked_and_still_escaped(stacked, tmp_path):
    page = page_of(stacked[1].report | {"warnings": ["Set `a: <b>`, or <i>."]}, tmp_path)
    assert "<li>Set <code>a: &lt;b&gt;</code>, or &lt;i&gt;.</li>" in page
    assert "<code>params.stages: 1</code>" in page
    assert "`" not in page


def test_a_page_says_whose_it_is_and_which_rows_validate(stacked, tmp_path):
    _, done = stacked
    views = done.report, done.views["bank"], done.views["host1"]
    joint, guests, hosts = (page_of(view, tmp_path) for view in views)
    assert ["This joint report" in page for page in (joint, guests, hosts)] == [True, False, False]
    assert "report of bank, the guest" in guests
    assert "report of host1, the host" in hosts
    assert "out of time: on the rows whose “week” is 40 or later" in guests
    assert "“week”" not in hosts


def test_no_range_of_a_probability_ends_past_1(stacked, tmp_path):
    job, done = stacked
    report = run(job, tmp_path, model=done.out).report
    [found] = report["distribution"]
    found["edges"][-1] = 1.03
    titles = re.findall(r"<tr><td>((?:under|from|0\.\d+ to) [\d.]+)<", page_of(report, tmp_path))
    assert len(titles) == len(found["edges"]) - 1
    assert titles[0] == f"under {found['edges'][1]:.4g}"
    assert titles[-1] == f"from {found['edges'][-2]:.4g}"


def test_a_host_without_a_tree_is_judged_against_any_earlier_model(stacked, tmp_path):
    idle = stacked[1].report | {"host_trees": {"host1": 0}}
    assert "host1 added nothing: " in page_of(idle, tmp_path)
    assert "host1 added nothing to the earlier model: " in page_of(idle | {"from": "a"}, tmp_path)


def test_a_hosts_page_claims_nothing_that_only_the_guest_knows(folder):
    params = {"n_estimators": 3, "scale_pos_weight": 3}
    views = run(split_job(customers(600), STACK, params=params), folder()).views
    guests, hosts = (page_of(views[name], folder()) for name in ("bank", "host1"))
    assert "Columns of host1" in hosts
    for words in ("scale_pos_weight", "Shares of the gain"):
        assert (words in guests, words in hosts) == (True, False)
