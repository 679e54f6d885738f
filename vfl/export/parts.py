"""A party's part of a model as an ONNX file, which says how it is fed."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple

import numpy as np
import onnx

from vfl.data.target import objective_of
from vfl.errors import InputError
from vfl.export import linear, scores, stack
from vfl.export.columns import Columns, Inputs
from vfl.export.graph import Graph, Port, Value
from vfl.job.schema import Job, PartySpec
from vfl.launch.deployed import spec_of
from vfl.linear.model import GuestWeights, HostWeights
from vfl.model.parts import Model, ModelPart
from vfl.role.answers import G, H
from vfl.run.trained import open_part
from vfl.run.unmatched import FEDERATED, GUEST_ONLY, fallback_of
from vfl.stack.model import HostScores, StackedTrees
from vfl.storage import atomic

# Of the metadata, and of what inputs and outputs mean.
FORMAT = 1


@dataclass(frozen=True)
class Family(Generic[G, H]):
    """How the two models of a `Prediction` become graphs."""

    host_scores: Callable[[H, Columns], list[Value]]
    # It takes each host's scores, and leaves out the offset.
    guest_margins: Callable[[G, Columns, Mapping[str, Sequence[Value]]], list[Value]]
    # How many scores a host has, by its own model, and by the guest's.
    count_own: Callable[[H], int]
    count_of_host: Callable[[G, str], int]


# By the guest's model.
FAMILIES: dict[type[Model], Family[Any, Any]] = {
    StackedTrees: Family[StackedTrees, HostScores](
        stack.host_scores,
        stack.guest_margins,
        lambda model: len(model.scores),
        lambda model, host: len(model.terms_of(host)),
    ),
    GuestWeights: Family[GuestWeights, HostWeights](
        linear.host_scores,
        linear.guest_margins,
        lambda model: model.outputs,
        lambda model, _: model.outputs,
    ),
}


class Exported(NamedTuple):
    part: ModelPart
    inputs: list[Port]
    outputs: list[Port]
    model: onnx.ModelProto


def _scores_port(part: ModelPart, host: str, count: int) -> Port:
    """Its name has the start of the model's id, so that parts of two runs do not fit together.

    A host without scores gives one column all the same, since that says which rows it has.
    """
    description = (
        f"The scores of {host}, as whole numbers. They go from its part to the guest's as they "
        f"are. For a row that {host} lacks, give the guest's part NaN."
    )
    name, details = f"scores_of_{host}_{part.run[:8]}", {"kind": "scores", "party": host}
    return Port(name, "double", f"scores of {host}", description, details, max(count, 1))


def _finish(
    part: ModelPart, graph: Graph, inputs: list[Port], outputs: list[Port], values: list[Value]
) -> Exported:
    role = "host" if part.target is None else "guest"
    metadata = {
        "format": str(FORMAT),
        "model_id": part.run,
        "party": part.party,
        "role": role,
        "protocol": part.protocol,
    }
    for key, ports in (("inputs", inputs), ("outputs", outputs)):
        metadata[key] = json.dumps([port.as_json() for port in ports], ensure_ascii=False)
    description = (
        f"The part of the {role} {part.party} in the {part.protocol} model {part.run}. The output "
        "of each host's part is the guest's input of the same name, with the rows in the same "
        "order. The metadata describes the `inputs` and the `outputs` in JSON."
    )
    return Exported(part, inputs, outputs, graph.as_model(values, description, metadata))


def _of_host(part: ModelPart, spec: PartySpec, family: Family[Any, Any]) -> Exported:
    output = _scores_port(part, part.party, family.count_own(part.model))
    own = Inputs(part, spec, {output.name})
    graph = Graph(part.party, inputs := own.ports(), [output])
    values = family.host_scores(part.model, Columns(graph, own)) or [graph.zeros]
    return _finish(part, graph, inputs, [output], [graph.stack(values, axis=1)])


def _of_guest(part: ModelPart, job: Job, spec: PartySpec, family: Family[Any, Any]) -> Exported:
    assert part.target is not None
    objective, alone = objective_of(part.target), fallback_of(job, part)
    outputs = scores.ports(objective, job.scorecard)
    if alone is not None:
        meaning = f"{FEDERATED}, or {GUEST_ONLY} for a row that a host lacks"
        outputs.append(Port("model", "string", meaning, f"The model that has scored: {meaning}."))
    counts = {host: family.count_of_host(part.model, host) for host in part.parties[1:]}
    of_hosts = {host: _scores_port(part, host, count) for host, count in counts.items()}
    own = Inputs(part, spec, {port.name for port in (*outputs, *of_hosts.values())})
    graph = Graph(part.party, inputs := [*own.ports(), *of_hosts.values()], outputs)

    columns, op = Columns(graph, own), graph.op
    told = {host: graph.unstack(port.name, port.width or 1) for host, port in of_hosts.items()}
    is_unmatched = op("IsNaN", op("Sum", *(score for each in told.values() for score in each)))
    margins, models = family.guest_margins(part.model, columns, told), []
    if alone is not None:
        pairs = zip(family.guest_margins(alone.model, columns, {}), margins, strict=True)
        margins = [op("Where", is_unmatched, *pair) for pair in pairs]
        names = np.array([FEDERATED, GUEST_ONLY], object)
        models.append(op("Gather", names, graph.as_positions(is_unmatched)))
    offsets = columns.offsets()
    margins = [op("Add", each, offsets) for each in margins]
    has_no_score = is_unmatched if alone is None else None
    values = scores.values(graph, objective, job.scorecard, margins, has_no_score)
    return _finish(part, graph, inputs, outputs, [*values, *models])


def _with_parties(job: Job) -> Job:
    """Those that training has dealt a named data set to."""
    if job.dataset is None:
        return job
    hosts = {f"host{at + 1}": PartySpec(role="host") for at in range(job.dataset.hosts)}
    return job.with_parties({"guest": PartySpec(role="guest"), **hosts})


def export_part(job: Job, name: str, folder: Path) -> Exported:
    """It reads nothing but this party's model.json."""
    spec = spec_of(job := _with_parties(job), name)
    if spec.role == "coordinator":
        raise InputError(
            f"{name} is a coordinator, and has no part of the model. Give --name the guest or a "
            "host."
        )
    part, protocol = open_part(job, name, folder)
    if protocol.why_no_export:
        raise InputError(
            f"A {protocol.name} model cannot be exported: {protocol.why_no_export}. Score with "
            "vfl predict or vfl serve, or train with `protocol: stackboost`."
        )
    family = FAMILIES[protocol.prediction.guest_model]
    if part.target is None:
        return _of_host(part, spec, family)
    return _of_guest(part, job, spec, family)


def write(model: onnx.ModelProto, path: Path) -> None:
    try:
        if path.exists() and path.suffix.lower() != ".onnx":
            raise InputError(f"{path} exists, and is no .onnx file. Name another file with --out.")
        with atomic(path) as file:
            file.write(model.SerializeToString())
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Give --out a file in a folder that you may "
            "write to."
        ) from None
