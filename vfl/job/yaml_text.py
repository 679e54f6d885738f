"""YAML as nested text. The schema gives each value its type, so `no` and `007` stay as written."""

import re
from typing import Any

import yaml

from vfl.errors import InputError

MAX_BYTES = 1 << 20
MAX_DEPTH = 16
# Counted with every alias spelt out.
MAX_VALUES = 100_000
# Text that was copied from a page has these, and YAML takes them for letters.
_ODD_SPACES = "\u00a0\u2000-\u200a\u202f\u205f\u3000"
_NO_WIDTH = "\u200b\u200e\u200f\u2060\ufeff"
# What a word processor makes of a dash and of quotes, at the start of a value.
_TYPESET = re.compile(
    r"""(?mx) "[^"\n]*" | (?<!\w)'[^'\n]*'  # Plain quotes keep what they hold.
    | (?: ^[ ]* | :[ ]+ | [\[{,][ ]* | (?<=^-)[ ]+ | (?<=[ ]-)[ ]+ )
      (?: (?P<minus> [–−](?=[\d.,]+[ ]*(?:[,\]}\#\r]|$)) )
        | (?P<quoted> [“”„][^“”„\n]*[“”] | [‘’‚][^‘’‚\n]*[‘’] ) (?=[ ]*(?:[:,\]}\#\r]|$)) )"""
)
_CURES = {
    "character '%'": "Put the value in quotes.",
    r"character '\t'": "Replace the tabs with spaces.",
    "escape": "Put a value with backslashes in single quotes.",
    "UTF-8": "Save it as plain text in UTF-8.",
}


def parse(text: str | bytes, source: str) -> Any:
    if len(text) > MAX_BYTES:
        raise InputError(f"{source} is over {MAX_BYTES >> 20} MiB, too large for a job file.")
    try:
        text = _as_typed(_with_plain_spaces(text))
        # To YAML, `--set date_format=%d/%m/%Y` would be a directive.
        if re.fullmatch(r"%[a-zA-Z]\W?%.*", text):
            return text
        _check_depth(text, source)
        root = yaml.compose(text, yaml.BaseLoader)
    except (yaml.YAMLError, UnicodeError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or "it is not text in UTF-8"
        cures = (cure for sign, cure in _CURES.items() if sign in problem)
        cure = next(cures, "Mend the YAML there.")
        raise InputError(f"{source}{place}: {problem}. {cure}") from None
    return None if root is None else _Converter(source).convert(root, 0)


def _with_plain_spaces(content: str | bytes) -> str:
    """Between two words an odd space stays, since a file's name may really have it."""
    text = (
        content if isinstance(content, str) else content.decode(yaml.BaseLoader(content).encoding)
    )

    def plain(run: re.Match[str]) -> str:
        before, after = text[run.start() - 1 : run.start()], text[run.end() : run.end() + 1]
        if before not in "\r\n:,-[]{}\"'" and after not in "\r\n:,#]}":
            return run[0]
        return " " * len(re.sub(f"[{_NO_WIDTH}]", "", run[0]))

    return re.sub(f"[ {_ODD_SPACES}{_NO_WIDTH}]+", plain, text)


def _as_typed(text: str) -> str:
    """Left as it is, `missing: [“n/a”, –999]` would match no cell."""

    def plain(found: re.Match[str]) -> str:
        if minus := found["minus"]:
            return found[0].replace(minus, "-")
        if quoted := found["quoted"]:
            return found[0].replace(quoted, "'" + quoted[1:-1].replace("'", "''") + "'")
        return found[0]

    return _TYPESET.sub(plain, re.sub(r"(?m)^( *)[–•][ \t]", r"\1- ", text))


def _too_deep(source: str) -> InputError:
    return InputError(f"{source} nests over {MAX_DEPTH} levels deep, which no job needs.")


def _check_depth(text: str, source: str) -> None:
    """Before composing, which recurses."""
    depth = 0
    for event in yaml.parse(text, yaml.BaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > MAX_DEPTH:
            raise _too_deep(source)


class _Converter:
    def __init__(self, source: str) -> None:
        self._source, self._values = source, 0

    def convert(self, node: yaml.Node, depth: int) -> Any:
        self._values += 1
        if depth > MAX_DEPTH:
            raise _too_deep(self._source)
        if self._values > MAX_VALUES:
            raise InputError(
                f"{self._source} has over {MAX_VALUES} values with its aliases spelt out."
            )
        if isinstance(node, yaml.ScalarNode):
            return None if node.style is None and node.value in ("", "~", "null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, depth + 1) for item in node.value]
        merged, own = {}, {}
        for key, item in node.value:
            place = f"{self._source}, line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(f"{place}: a key must be a word.")
            if key.value in own:
                raise InputError(f"{place}: the key {key.value!r} is given twice. Keep one.")
            value = self.convert(item, depth + 1)
            if key.value == "<<" and isinstance(value, dict):
                merged.update(value)
            else:
                own[key.value] = value
        return merged | own
