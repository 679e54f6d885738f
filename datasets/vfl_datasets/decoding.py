"""Bytes to text."""

import codecs
import math
import re
from itertools import islice

import charset_normalizer

from vfl_datasets.errors import DataError

# Nearly any bytes are text in this encoding, so nothing shows that it is the right one.
_WESTERN = "cp1252"
# The library takes "utf_16" and "utf_32" only after a byte order mark.
_USUAL = ["utf_8", "utf_16", "utf_32", _WESTERN]
_WIDE = ["utf_16", "utf_32", "utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be"]
_SAMPLE_BYTES = 4096
# MS-DOS ended a file with Ctrl-Z, and some exports fill their last block with zeros.
_PADDING = "\x1a\0"
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_ACCENTED = "À-ÏÑ-ÖØ-Üßà-ïñ-öø-üÿŒœŠšŽž"
_LETTER = f"A-Za-z{_ACCENTED}"
_SIGNS = "£¥¢§©®™°±²³¼½¾×‰¿¡"
# What other encodings look like as Windows-1252, and Western text does not.
_NOT_WESTERN = re.compile(
    rf"[^\0-\x7f\xa0\xad{_ACCENTED}{_SIGNS}€µºª–—‘’“”„«»…•·´]"
    rf"|[{_ACCENTED}]{{3}}|[{_LETTER}][{_SIGNS}][{_LETTER}]|[£¥ìòù][{_LETTER}]"
    # A word without any letter of ASCII.
    rf"|^[^A-Za-z](?![àèéåøÀÈÉØ][^{_LETTER}]+$)[^A-Za-z]*[{_ACCENTED}][^A-Za-z]+$"
)
_WORDS_TO_JUDGE = 20_000


def decode(source: str, data: bytes, encoding: str | None) -> tuple[str, str]:
    """The text without byte order mark and padding, and the encoding that gave it.

    A byte order mark overrules `encoding`, which may have been set for another of a party's files.
    """
    if data.startswith(_MARKS):
        encoding = None
    try:
        text, taken = (data.decode(encoding), encoding) if encoding else _detect(data)
    except UnicodeError:
        raise _not_text(source, encoding) from None
    text = text.lstrip("\ufeff").rstrip(_PADDING)
    # A null character shows a binary file or a wrong encoding. Some databases write one for an
    # empty text, though, so ASCII may have them once its start has shown that it is text.
    checked = text[:_SAMPLE_BYTES] if text.isascii() else text
    if "\0" in checked:
        raise _not_text(source, encoding)
    return text, taken


def _detect(data: bytes) -> tuple[str, str]:
    # The library ranks candidates by how much they look like prose, and a table does not: left to
    # itself, it takes UTF-8 with a cell like 12€ for Windows-1252 or for UTF-16. So it gets a
    # sample to rank only for the byte order of wide text, which is full of zero bytes. Without a
    # sample, it takes a byte order mark first, then UTF-8.
    start = data[:_SAMPLE_BYTES].rstrip(b"\0")
    wide = start.count(0) > len(start) // 4
    matches = charset_normalizer.from_bytes(
        data,
        cp_isolation=_WIDE if wide else _USUAL,
        steps=1,
        chunk_size=_SAMPLE_BYTES if wide else 0,
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    match = matches.best()
    if wide and match and not match.bom:
        # Delimiters and line ends are ASCII, and only the right byte order shows them.
        match = max(matches, key=lambda each: _count_ascii(start.decode(each.encoding, "ignore")))
    # A file that is marked as UTF-8 and is not is damaged, rather than Windows-1252.
    if match is None or (data.startswith(codecs.BOM_UTF8) and not match.bom):
        raise UnicodeError
    return str(match), codecs.lookup(match.encoding).name


def _count_ascii(text: str) -> int:
    """Null characters count against it, since UTF-32 is full of them as UTF-16."""
    return len(text.encode("ascii", "ignore")) - 2 * text.count("\0")


def doubt_about(source: str, utf8: bytes, encoding: str, named: bool) -> str | None:
    """A warning if the text, which `encoding` gave, shows that this was the wrong one."""
    if codecs.lookup(encoding).name.startswith("utf") or utf8.isascii():
        return None
    if named:
        try:
            utf8.decode().encode(encoding).decode()
        except UnicodeError:
            return None
        return f"{source} looks like UTF-8, but `encoding` is {encoding}. Remove that key."
    for run in islice(re.finditer(rb"[\x80-\xff]+", utf8), _WORDS_TO_JUDGE):
        before, after = utf8[run.start() - 1 : run.start()], utf8[run.end() : run.end() + 1]
        if _NOT_WESTERN.search(((before or b" ") + run[0] + (after or b" ")).decode()):
            return (
                f"{source} is not UTF-8, so it was read as Windows-1252, but does not look like a "
                "Western European language. Name its `encoding` in the job: cp1252 if that is "
                "right, or else one like cp1250, cp1251, gbk or shift_jis."
            )
    return None


def _not_text(source: str, encoding: str | None) -> DataError:
    tried = encoding or "UTF-8, UTF-16, UTF-32 or Windows-1252"
    return DataError(
        f"{source} is not text in {tried}. Name its `encoding` in the job, "
        "or export it as CSV, Parquet or xlsx."
    )
