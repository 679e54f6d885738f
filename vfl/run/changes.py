"""Holds what a training run reads against the model that it goes on from, and against itself."""

from collections.abc import Mapping

from vfl.data.inputs import Inputs
from vfl.data.rows import Rows
from vfl.drift.baseline import Baseline
from vfl.drift.profiles import FileProfile, profile_file
from vfl.drift.review import in_words, refuse
from vfl.drift.verdicts import faults_in_later_training, faults_in_validation
from vfl.model.parts import ModelPart
from vfl.role.context import Site
from vfl.run.task import Task


def checked_profile(
    site: Site, task: Task, inputs: Inputs, train: Rows, earlier: ModelPart | None
) -> FileProfile:
    """That of the party's file, unless its data is plainly wrong. `train` has the matched rows."""

    def require_none(what: str, faults: Mapping[str, str]) -> None:
        if not task.accept_changes:
            refuse(what, faults)
        elif faults:
            site.log.warn(f"{what} is plainly not like that of training. {in_words(faults)}")

    if earlier is not None:
        faults = faults_in_later_training(earlier.baseline(), train, inputs.data)
        require_none(f"With --from, the data of {site.name}", faults)
    profile, kinds = profile_file(inputs.data, inputs.target, inputs.validation), inputs.data.kinds
    if site.job.parties[site.name].validation is not None:
        assert inputs.validation is not None
        baseline = Baseline(kinds, set(kinds), inputs.target, None, profile)
        faults = faults_in_validation(baseline, inputs.validation)
        require_none(f"The validation data of {site.name}", faults)
    return profile
