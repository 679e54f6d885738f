"""The error for data that cannot be used."""


class DataError(ValueError):
    """Names the file, the place in it, and the cure."""


def quote(cell: object) -> str:
    """A cell for a message, kept short."""
    text = str(cell)
    return repr(text if len(text) <= 40 else text[:39] + "…")
