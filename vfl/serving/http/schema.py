"""The OpenAPI description of a request to score, made from the model's columns."""

from typing import Any

from vfl.data.columns import as_scale
from vfl.data.inputs import offset_column
from vfl.data.rows import Kind, is_category
from vfl.data.target import objective_of
from vfl.job.schema import Job
from vfl.model.parts import ModelPart
from vfl.report.scores import MOST_REASONS, score_titles
from vfl.run.unmatched import FEDERATED, GUEST_ONLY
from vfl.serving.http.body import MOST_BYTES, MOST_ROWS

Schema = dict[str, Any]
_TEXTS = {"type": "array", "items": {"type": "string"}}


def _object(required: Schema, optional: Schema | None = None) -> Schema:
    properties = required | (optional or {})
    return {"type": "object", "properties": properties, "required": list(required)}


def _as_json(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}


def _field(kind: Kind) -> Schema:
    if is_category(kind):
        return {"type": ["string", "null"], "description": "A category."}
    scale = as_scale(kind)
    if scale.kind != "number":
        form = f", like {scale.date_format}" if scale.date_format else ""
        return {"type": ["string", "null"], "description": f"A {scale.kind}{form}."}
    unit = f" It had the unit {scale.unit} in training." if scale.unit else ""
    return {
        "type": ["number", "string", "null"] if scale.unit else ["number", "null"],
        "description": f"A number. Text is read as in a file.{unit}",
    }


def fields_of(job: Job, part: ModelPart) -> Schema:
    """Those of a row."""
    an_id = {"type": "string", "minLength": 1, "description": "An id, spelt as in training."}
    spec = job.parties[part.party]
    fields = dict.fromkeys([*spec.id, *(spec.join or ())], an_id)
    if (offset := offset_column(spec, part.target)) is not None:
        fields[offset] = {"type": "number", "description": "The offset."}
    return fields | {name: _field(kind) for name, kind in part.columns.items()}


def _request(job: Job, part: ModelPart) -> Schema:
    row = _object(fields_of(job, part))
    most_reasons = 0 if part.model.why_no_reasons() else MOST_REASONS
    return _object(
        {"rows": {"type": "array", "items": row, "maxItems": MOST_ROWS}},
        {"reasons": {"type": "integer", "minimum": 0, "maximum": most_reasons, "default": 0}},
    ) | {"additionalProperties": False}


def _reply(job: Job, part: ModelPart) -> Schema:
    assert part.target is not None
    objective, number = objective_of(part.target), {"type": ["number", "null"]}
    fields = {
        "id": {"type": "string"},
        "matched": {"type": "boolean", "description": "Whether all hosts answered for this id."},
        "model": {"enum": [FEDERATED, GUEST_ONLY, None]},
        **dict.fromkeys(score_titles(objective), number),
        "prediction": {"enum": [*objective.classes, None]} if objective.classes else number,
        **({"points": number} if job.scorecard else {}),
    }
    row = _object(fields, {"reasons": _TEXTS | {"type": ["array", "null"]}})
    model = {"type": "string", "description": "The id of the run that trained the model."}
    rows = {"type": "array", "items": row}
    return _object({"model_id": model, "rows": rows}, {"warnings": _TEXTS})


def score_route(job: Job, part: ModelPart) -> Schema:
    place = {"type": "array", "items": {"type": ["string", "integer"]}}
    fault = _object({"loc": place, "msg": {"type": "string"}})
    error = _as_json(_object({"detail": {"type": "array", "items": fault}}))
    errors = {
        "401": "The bearer token is missing or wrong.",
        "403": "On loopback, `Host` or `Origin` is that of another site.",
        "413": f"It is past a limit, such as {MOST_ROWS:,} rows or {MOST_BYTES >> 20} MiB.",
        "415": "The body is compressed, or its `Content-Type` is not JSON.",
        "422": "The request cannot be read. `loc` has the row, counted from 0, and the field.",
        "503": "A host cannot answer, with no model to fall back on, or a replica is starting.",
    }
    return {
        "requestBody": {"required": True, **_as_json(_request(job, part))},
        "responses": {
            "200": {"description": "A row for each, in order.", **_as_json(_reply(job, part))},
            **{status: {"description": text, **error} for status, text in errors.items()},
        },
    }
