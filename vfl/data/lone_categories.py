"""A model stores no spelling of a category that only one customer has, since it may name them."""

from collections.abc import Mapping
from dataclasses import replace

from vfl.data.headcount import Headcount
from vfl.data.rows import Columns, Kind, Rows
from vfl_datasets.categories import Categories
from vfl_datasets.spellings import Spellings


def _lone(columns: Columns, customers: Headcount) -> dict[str, set[str]]:
    found = {}
    for name, column in columns.items():
        assert isinstance(column, Categories)
        counts = column[customers.once_for_each(column.codes)].counts()
        found[name] = {text for text, count in zip(column.names, counts, strict=True) if count == 1}
    return found


def kinds_without_lone_categories(
    rows: Rows, rest: Rows | None, earlier: Mapping[str, Kind]
) -> dict[str, Kind]:
    """Reading has left out those of one row. What an `earlier` model knew stays."""
    spelt = {name: kind for name, kind in rows.kinds.items() if isinstance(kind, Spellings)}
    if not (spelt and rows.repeats_subjects):
        return rows.kinds
    kinds, customers = dict(rows.kinds), rows.headcount_of_file(rest).for_tasks(rows.engine)
    for part in rows.whole_file().survey(_lone, customers, only=spelt):
        for name, lone in part.items():
            known = earlier.get(name)
            gone = lone.difference(known.names if isinstance(known, Spellings) else ())
            names = tuple(each for each in spelt[name].names if each not in gone)
            kinds[name] = replace(spelt[name], names=names)
    return kinds
