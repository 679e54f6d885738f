"""YAML as nested text. The schema gives each value its type, so `no` and `007` stay as written."""

import re
import unicodedata
from typing import Any

import yaml

from vfl.errors import InputError
from vfl_datasets.decoding import to_utf8

MAX_BYTES = 1 << 20
MAX_DEPTH = 16
# Counted with every alias spelt out.
MAX_VALUES = 100_000
MAX_LETTERS = 4 << 20
# Text that was copied from a page has these, and YAML takes them for letters.
_ODD_SPACES = "\u00a0\u2000-\u200a\u202f\u205f\u3000"
_NO_WIDTH = "\u200b\u200e\u200f\u2060\ufeff"
_CURLY = "[“”„‘’‚]"
# A word processor's quote, minus or bullet. To YAML it is a part of the value that it starts, so
# `missing: [“n/a”, –999]` would match no cell.
_TYPESET = re.compile(rf"{_CURLY}|[–−](?=[\d.,]+$)|[–•](?=\s)")
_CURES = {
    "character '%'": "Put the value in quotes.",
    r"character '\t'": "Replace the tabs with spaces.",
    "but got '{'": "Between braces, put quotes around a value that has ${NAME}.",
    "escape": "Put a value with backslashes in single quotes.",
}


def parse(content: str | bytes, source: str) -> Any:
    if len(content) > MAX_BYTES:
        raise InputError(f"{source} is over {MAX_BYTES >> 20} MiB, too large for a job file.")
    try:
        text = content if isinstance(content, str) else to_utf8(content, "utf-8")[0].decode()
        text = _with_plain_spaces(text)
        # To YAML, `--set date_format=%d/%m/%Y` would be a directive.
        if re.fullmatch(r"%[a-zA-Z]\W?%.*", text):
            return text
        root = yaml.compose(text, yaml.BaseLoader)
    except (UnicodeError, yaml.reader.ReaderError):
        raise InputError(
            f"{source}: it is not text in UTF-8. Save it as plain text in UTF-8."
        ) from None
    except RecursionError:
        raise _too_deep(source) from None
    except yaml.MarkedYAMLError as error:
        raise _explain(error, source, text) from None
    return None if root is None else _Converter(source).convert(root, 0)


def _explain(error: yaml.MarkedYAMLError, source: str, text: str) -> InputError:
    lines = [mark.line for mark in (error.problem_mark, error.context_mark) if mark]
    problem = error.problem or "it is not YAML"
    if cure := next((cure for sign, cure in _CURES.items() if sign in problem), None):
        return InputError(f"{source}, line {lines[0] + 1}: {problem}. {cure}")
    for line, written in enumerate(text.splitlines()):
        if line in lines and (found := re.search(rf"(?<!\w){_CURLY}|{_CURLY}(?!\w)|[–•]", written)):
            return InputError(f"{_typeset(source, line, found[0])} As it is, YAML says: {problem}.")
    return InputError(f"{source}, line {lines[0] + 1}: {problem}. Mend the YAML there.")


def _typeset(source: str, line: int, character: str) -> str:
    plain = "a plain quote" if re.match(_CURLY, character) else "a plain -"
    return (
        f"{source}, line {line + 1}: {character} ({unicodedata.name(character).lower()}) is a word "
        f"processor's character. Type {plain} instead, or put plain quotes around a value that "
        "really has it."
    )


def _with_plain_spaces(text: str) -> str:
    """Between two words an odd space stays, since a file's name may really have it."""

    def plain(run: re.Match[str]) -> str:
        before, after = text[run.start() - 1 : run.start()], text[run.end() : run.end() + 1]
        if before not in "\r\n:,-[]{}\"'" and after not in "\r\n:,#]}":
            return run[0]
        return " " * len(re.sub(f"[{_NO_WIDTH}]", "", run[0]))

    return re.sub(f"[ {_ODD_SPACES}{_NO_WIDTH}]+", plain, text)


def _too_deep(source: str) -> InputError:
    return InputError(f"{source} nests over {MAX_DEPTH} levels deep, which no job needs.")


class _Converter:
    def __init__(self, source: str) -> None:
        self._source, self._values, self._letters = source, 0, 0

    def convert(self, node: yaml.Node, depth: int) -> Any:
        self._values += 1
        if depth > MAX_DEPTH:
            raise _too_deep(self._source)
        if self._values > MAX_VALUES:
            raise InputError(
                f"{self._source} has over {MAX_VALUES} values with its aliases spelt out."
            )
        if isinstance(node, yaml.ScalarNode):
            self._admit(node)
            return None if node.style is None and node.value in ("", "~", "null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, depth + 1) for item in node.value]
        merged, own = {}, {}
        for key, item in node.value:
            place = f"{self._source}, line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(f"{place}: a key must be a word.")
            self._admit(key)
            if key.value in own:
                raise InputError(f"{place}: the key {key.value!r} is given twice. Keep one.")
            value = self.convert(item, depth + 1)
            if key.value == "<<" and isinstance(value, dict):
                merged.update(value)
            else:
                own[key.value] = value
        return merged | own

    def _admit(self, node: yaml.ScalarNode) -> None:
        self._letters += len(node.value)
        if self._letters > MAX_LETTERS:
            raise InputError(
                f"{self._source} is over {MAX_LETTERS >> 20} MiB with its aliases spelt out."
            )
        if node.style is None and (found := _TYPESET.match(node.value)):
            raise InputError(_typeset(self._source, node.start_mark.line, found[0]))
