"""Bytes to text, for tables and for job files."""

import codecs

WESTERN = "cp1252"


def is_utf8(data: bytes) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeError:
        return False


def to_utf8(data: bytes, encoding: str | None) -> tuple[bytes, str]:
    """The text in UTF-8 without a byte order mark, and the encoding that it had.

    A byte order mark comes first, since `encoding` may have been set for another of a party's
    files. Then comes `encoding`, or without it UTF-8 and Windows-1252. Raises UnicodeError if the
    bytes are no text in that encoding.
    """
    allowed = [codecs.lookup(encoding).name] if encoding else ["utf-8", WESTERN]
    # Beautiful Soup is slow to import, and UTF-8 needs no conversion.
    if allowed[0] == "utf-8" and is_utf8(data):
        taken = "utf-8"
    else:
        from bs4.dammit import UnicodeDammit

        # Any bytes are Latin-1. With it last, the library never goes on to ask whichever detector
        # is installed, or to replace bytes.
        found = UnicodeDammit(data, user_encodings=[*allowed, "latin-1"])
        taken = codecs.lookup(found.original_encoding or "latin-1").name
        if marked := found.detector.sniffed_encoding:
            allowed = [codecs.lookup(marked).name]
        if taken not in allowed or found.unicode_markup is None:
            raise UnicodeError
        data = found.unicode_markup.encode()
    # Null characters show a binary file, or UTF-16 that is read as another encoding.
    if b"\0" in data:
        raise UnicodeError
    # A file that was converted may have two marks.
    return data.removeprefix(codecs.BOM_UTF8).removeprefix(codecs.BOM_UTF8), taken
