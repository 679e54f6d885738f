"""`--from`: a run that goes on from an earlier model."""

from vfl.errors import InputError
from vfl.model.parts import ModelPart, find_part
from vfl.protocols import protocol_of
from vfl.role.context import Party, Site
from vfl.run.messages import EARLIER
from vfl.run.task import Task
from vfl.run.trained import of_different_runs, open_part_of


def open_earlier(site: Site, task: Task) -> ModelPart | None:
    """This party's part, if the job can go on from it."""
    if task.earlier is None:
        return None
    job, own = site.job, site.job.parties[site.name]
    if find_part(task.earlier, site.name).resolve().parent == (task.out / site.name).resolve():
        raise InputError("--out would overwrite the model of --from. Choose another --out.")
    part, then = open_part_of(job, site.name, task.earlier)
    now = protocol_of(job)
    # The two tree protocols make the same model, and so do HeteroLR's variants.
    if (then.prediction, then.params) != (now.prediction, now.params):
        title = then.name + (f" with {then.variant_name}" if then.variant else "")
        raise InputError(
            f"The model of --from was trained by {title}. Keep its `protocol` and "
            "`params.partitions`, or train anew.",
            public=True,
        )
    if part.target is not None and part.target.objective != job.params.objective:
        raise InputError(
            f"The model of --from has the objective {part.target.objective}. Keep that, or train "
            "anew.",
            public=True,
        )
    if not own.monotone.items() <= part.monotone.items():
        raise InputError(
            f"`parties.{site.name}.monotone` has constraints that the model of --from was not "
            "trained with, so they would not hold. Remove those, or train anew."
        )
    return part


def require_same_origin(party: Party, earlier: ModelPart | None) -> None:
    """A host must send another message next."""
    run = None if earlier is None else earlier.run
    if not party.is_guest and run is not None:
        party.guest.send(EARLIER, run)
    for host in party.hosts:
        theirs = host.receive(EARLIER) if host.sends_next(EARLIER) else None
        if (theirs is None) != (run is None):
            raise InputError(
                f"Only one of {party.name} and {host.name} has --from. Give it to both or to "
                "neither.",
                public=True,
            )
        if theirs != run:
            raise of_different_runs(party.name, host.name)
