"""Bytes to text."""

import codecs
import math

import charset_normalizer

from vfl_datasets.errors import DataError

# Nearly any bytes are text in this encoding, so nothing shows that it is the right one.
UNCERTAIN_ENCODING = "cp1252"
# The library takes "utf_16" and "utf_32" only after a byte order mark.
_USUAL = ["utf_8", "utf_16", "utf_32", UNCERTAIN_ENCODING]
_WIDE = ["utf_16", "utf_32", "utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be"]
_SAMPLE_BYTES = 4096
# MS-DOS ended a file with Ctrl-Z, and some exports fill their last block with zeros.
_PADDING = "\x1a\0"


def decode(source: str, data: bytes, encoding: str | None) -> tuple[str, str]:
    """The text without byte order mark and padding, and the encoding that gave it."""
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
    match = charset_normalizer.from_bytes(
        data,
        cp_isolation=_WIDE if wide else _USUAL,
        steps=1,
        chunk_size=_SAMPLE_BYTES if wide else 0,
        threshold=math.inf,
        preemptive_behaviour=False,
    ).best()
    # A file that is marked as UTF-8 and is not is damaged, rather than Windows-1252.
    if match is None or (data.startswith(codecs.BOM_UTF8) and not match.bom):
        raise UnicodeError
    return str(match), codecs.lookup(match.encoding).name


def _not_text(source: str, encoding: str | None) -> DataError:
    tried = encoding or "UTF-8, UTF-16, UTF-32 or Windows-1252"
    return DataError(
        f"{source} is not text in {tried}. Name its `encoding` in the job, "
        "or export it as CSV, Parquet or xlsx."
    )
