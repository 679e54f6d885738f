"""customers.arrow: the ids of the customers that trained a model, which only `--from` needs.

They stay out of model.json, which goes wherever the model scores.
"""

from pathlib import Path

import pyarrow as pa

from vfl.errors import InputError
from vfl.storage import atomic

FORMAT = 1
FILE = "customers.arrow"


def write_customers(folder: Path, run: str, ids: pa.Array) -> None:
    table = pa.table({"id": ids}, metadata={"format": str(FORMAT), "run": run})
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with atomic(folder / FILE) as file, pa.ipc.new_file(file, table.schema, options=options) as out:
        out.write_table(table)


def read_customers(folder: Path, run: str) -> pa.Array | None:
    """None if the folder has no list of this run."""
    path = folder / FILE
    if not path.is_file():
        return None
    try:
        table = pa.ipc.open_file(path.read_bytes()).read_all()
        table.validate(full=True)
        about, ids = table.schema.metadata, table["id"].combine_chunks()
        version, its_run = int(about[b"format"]), about[b"run"].decode()
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged. Restore it from a copy, or remove it.") from None
    if version > FORMAT:
        raise InputError(f"{path} has format {version}. Upgrade vfl to read it.")
    return ids if its_run == run else None
