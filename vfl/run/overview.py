"""What the guest's report says about the data that a run was given."""

from pathlib import Path
from typing import Any

import numpy as np

from vfl.data.rows import Rows
from vfl.data.target import Target, objective_of
from vfl.role.context import Site


def describe_data(site: Site, target: Target, sets: list[Rows]) -> dict[str, Any]:
    """`sets` are the matched rows."""
    spec, label = site.job.parties[site.name], target.model_dump()
    labels = np.concatenate([rows.labels for rows in sets])
    label["column"] = spec.label
    if target.classes:
        counts = np.bincount(labels.astype(np.intp), minlength=len(target.classes))
        label["rates"] = (counts / len(labels)).tolist()
    else:
        label["mean"] = float(labels.mean())
    if objective_of(target).has_odds:
        label["positive"] = target.classes[1]
    files = [Path(path).name for path in (spec.data, spec.validation)[: len(sets)] if path]
    return {"label": label, "data": {"files": files, "columns": len(sets[0].kinds)}}
