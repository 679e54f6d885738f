"""The examples in the README and the docs."""

import re
import shlex
import subprocess
import sys

import pytest
import typer.main
import yaml

from tests.markdown import blocks
from tests.running import ROOT
from vfl.commands import app
from vfl.run.loading import load_job

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
@pytest.mark.full
def test_python_examples_run(tmp_path, page):
    (tmp_path / "example.py").write_text("\n".join(blocks(page, "python")))
    done = subprocess.run(
        [sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_every_job_loads(tmp_path):
    texts = [text for page in PAGES for text in blocks(page, "yaml") if "parties:" in text]
    texts += [path.read_text() for path in (ROOT / "configs").glob("*.yaml")]
    for text in texts:
        (tmp_path / "job.yaml").write_text(text)
        named = yaml.safe_load(text).get("protocol", "stackboost")
        assert load_job(tmp_path / "job.yaml").protocol == named


def test_every_vfl_command_parses():
    commands = typer.main.get_command(app).commands
    lines = [
        line
        for page in PAGES
        for text in blocks(page, "sh")
        for line in text.replace("\\\n", "").splitlines()
    ]
    calls = [
        words[1:]
        for line in lines
        if (words := shlex.split(line.partition(" > ")[0], comments=True))
        and words[0] in ("vfl", "scripts/vfl")
    ]
    assert len(calls) > 10
    for name, *arguments in calls:
        commands[name].make_context(name, arguments)


def anchors_of(page):
    """As GitHub makes them from the headings."""
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    titles = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []
