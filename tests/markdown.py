"""The code in the docs."""

import re


def _section(text, heading):
    """Up to the next heading of any level. A comment in a block is none."""
    pieces = re.finditer(r"^```.*?^```|^#+ ([^\n]*)", text, re.MULTILINE | re.DOTALL)
    headings = [each for each in pieces if each[1] is not None]
    [at] = (at for at, each in enumerate(headings) if each[1] == heading)
    return text[headings[at].end() : headings[at + 1].start() if headings[at + 1 :] else None]


def blocks(page, language, under=None):
    """Those of the whole page, or those `under` one of its headings."""
    text = page.read_text() if under is None else _section(page.read_text(), under)
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
