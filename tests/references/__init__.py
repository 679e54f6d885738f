"""The generator of docs/reference/. Each module's `page` yields the paragraphs of one page."""

from tests.references import commands, job_file, messages, python
from tests.running import ROOT

FOLDER = ROOT / "docs" / "reference"
PAGES = {
    "job-file.md": job_file.page,
    "commands.md": commands.page,
    "python.md": python.page,
    "messages.md": messages.page,
}
_NOTE = "<!-- scripts/references writes this page from the code. Make any change there. -->"


def text_of(name):
    return "\n\n".join([_NOTE, *filter(None, PAGES[name]())]) + "\n"
