"""A party's files, read as its job describes them."""

from vfl.data.holdout import hold_out
from vfl.data.inputs import Inputs, Reader
from vfl.data.rows import Kind, Rows
from vfl.data.target import Target
from vfl.model.objectives import OBJECTIVES
from vfl.role.context import Site
from vfl.trees.params import TreeParams


def _reader(site: Site) -> Reader:
    for_thresholds = isinstance(site.job.params, TreeParams)
    return Reader(site.name, site.job.parties[site.name], site.engine, site.log, for_thresholds)


def read_for_training(site: Site) -> Inputs:
    objective = OBJECTIVES[site.job.params.objective]
    return _reader(site).for_training(objective.name, objective.most_classes)


def read_for_prediction(site: Site, kinds: dict[str, Kind], target: Target | None = None) -> Rows:
    return _reader(site).for_prediction(kinds, target)


def guest_sets(site: Site, inputs: Inputs) -> list[Rows]:
    """The guest's training and validation rows, before alignment."""
    if inputs.validation is not None:
        return [inputs.data, inputs.validation]
    return hold_out(inputs.data, site.job.validation_fraction, site.job.seed)
