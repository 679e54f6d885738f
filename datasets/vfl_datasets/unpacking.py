"""How much text a Parquet file unpacks to, found without holding it.

The footer does not tell. A dictionary keeps a text once for all its rows, and a delta encoding
keeps only what differs from the row above.
"""

from collections.abc import Collection, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from vfl_datasets.limits import MAX_UNPACKED
from vfl_datasets.parts import Part

# The bytes of the widest decimal.
_WIDEST_NUMBER = 32
_MOST_ROWS_AT_ONCE = 1024


def _texts(part: Part) -> Iterator[tuple[str, int, list[Any]]]:
    """Each column of text or bytes, with its fixed width or 0, and its chunks."""
    groups = [part.footer.row_group(at) for at in range(part.footer.num_row_groups)]
    if sum(group.num_rows for group in groups) != part.rows:
        raise EOFError
    for at, column in enumerate(part.footer.schema):
        is_text = column.physical_type == "BYTE_ARRAY" or column.length > _WIDEST_NUMBER
        if is_text and column.name == column.path and not column.max_repetition_level:
            yield column.name, max(0, column.length), [group.column(at) for group in groups]


def most_text(part: Part) -> dict[str, int]:
    """The bytes that each column has at most, since no cell is longer than its chunk."""
    return {
        name: sum(chunk.num_values * (width or chunk.total_uncompressed_size) for chunk in chunks)
        for name, width, chunks in _texts(part)
    }


def measure_text(part: Part, names: Collection[str], budget: int) -> Iterator[tuple[str, int]]:
    """The bytes of these columns. Counting stops once one is past the budget."""
    texts = [each for each in _texts(part) if each[0] in names]
    # Arrow cannot make a dictionary of the delta encodings.
    coded = [
        name
        for name, _, chunks in texts
        if not any("DELTA" in encoding for chunk in chunks for encoding in chunk.encodings)
    ]
    with part.open(metadata=part.footer, read_dictionary=coded) as file:
        types = {field.name: field.type for field in file.schema_arrow}
        for name, width, chunks in texts:
            size = width * part.rows or sum(chunk.total_uncompressed_size for chunk in chunks)
            if not width and size <= budget:
                size = _measure(file, name, chunks, pa.types.is_dictionary(types[name]), budget)
            yield name, size


def _measure(file: Any, name: str, chunks: list[Any], is_coded: bool, budget: int) -> int:
    size = 0
    for group, chunk in enumerate(chunks):
        safe = min(budget, MAX_UNPACKED) // max(1, chunk.total_uncompressed_size)
        rows = chunk.num_values if is_coded else min(safe, _MOST_ROWS_AT_ONCE)
        for batch in file.iter_batches(max(1, rows), [group], [name], use_threads=False):
            cells = batch[0]
            if is_coded:
                lengths = pc.binary_length(cells.dictionary.cast(pa.large_binary()))
                size += pc.sum(lengths.take(cells.indices)).as_py() or 0
            else:
                size += cells.nbytes
            if size > budget:
                return size
    return size
