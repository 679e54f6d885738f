"""The pages of docs/reference/ against the code. A name without a description stops the writer."""

import importlib
import re

import pytest
import typer.main
from typer.testing import CliRunner

from tests.references import FOLDER, PAGES, commands, job_file, python, source, text_of
from tests.references.writing import UndescribedError
from tests.running import ROOT
from vfl import protocols
from vfl.commands import app
from vfl.commands.sections import SECTIONS
from vfl.job import schema
from vfl.job.section import Section


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_what_the_code_gives(name):
    assert (FOLDER / name).read_text(encoding="utf-8") == text_of(name), "Run scripts/references."


@pytest.mark.parametrize("name", ["job-file.md", "python.md"])
def test_a_name_without_a_description_is_refused(monkeypatch, name):
    given = source.Declaration.docstring.fget

    def without_some(self):
        name = getattr(getattr(self.node, "target", None), "id", getattr(self.node, "name", ""))
        return "" if name in ("seed", "train") else given(self)

    monkeypatch.setattr(source.Declaration, "docstring", property(without_some))
    with pytest.raises(UndescribedError, match=r"Job\.seed|vfl\.train"):
        text_of(name)


def test_every_job_key_has_a_row():
    sections = [each for each in vars(schema).values() if getattr(each, "__base__", 0) is Section]
    assert set(sections) <= set(job_file.TITLES)
    keys = {
        key
        for section in (*sections, *(each.params for each in protocols.ALL))
        for key in section.model_fields
    }
    assert keys <= set(re.findall(r"^\| `(\w+)` \|", text_of("job-file.md"), re.MULTILINE))


def test_the_help_lists_every_command_once_and_the_researchers_apart():
    listed = [name for names in SECTIONS.values() for name in names]
    assert sorted(listed) == sorted(typer.main.get_command(app).commands)
    everyones, researchers = CliRunner().invoke(app, ["--help"]).output.split("for researchers:")
    assert re.findall(r"^  (\w+)  ", researchers, re.MULTILINE) == ["bench", "compare", "table"]
    assert "  train  " in everyones


def test_every_environment_variable_is_described():
    files = [path for each in ("vfl", "crypto/fastahe", "datasets") for path in _sources(each)]
    pattern = r"\b(?:VFL|FASTAHE)_[A-Z_]*[A-Z]\b"
    named = {name for path in files for name in re.findall(pattern, path.read_text("utf-8"))}
    assert named == set(commands.VARIABLES)


def _sources(folder):
    return (ROOT / folder).rglob("*.py")


@pytest.mark.parametrize(
    "name",
    [pytest.param(each, marks=[pytest.mark.full] * (each == "vfl.nn")) for each in python.MODULES],
)
def test_a_module_has_the_names_that_it_lists(name):
    if name == "vfl.nn":
        pytest.importorskip("torch")
    module = importlib.import_module(name)
    assert module.__all__ == python.public_names(source.module(name))
    assert [each for each in module.__all__ if not hasattr(module, each)] == []
