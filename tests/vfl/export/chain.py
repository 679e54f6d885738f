"""Feeds exported parts by what their metadata says, and chains them in onnxruntime."""

import json
import re
from datetime import datetime, timedelta

import numpy as np
import onnx
import onnxruntime
import pandas as pd

from vfl.export.parts import export_part
from vfl.run.loading import load_job

OPTIONS = onnxruntime.SessionOptions()
OPTIONS.intra_op_num_threads, OPTIONS.log_severity_level = 1, 4


def export(job, name, model):
    exported = export_part(load_job(job), name, model).model
    onnx.checker.check_model(exported, full_check=True)
    names = [node.name for node in exported.graph.node if node.op_type != "Identity"]
    assert len(set(names)) == len(names)
    return exported


def session_of(exported):
    return onnxruntime.InferenceSession(exported.SerializeToString(), OPTIONS)


def sessions(job, model):
    return {name: session_of(export(job, name, model)) for name in job["parties"]}


def described(session, key="inputs"):
    return json.loads(session.get_modelmeta().custom_metadata_map[key])


def _number(cell, port):
    if pd.isna(cell):
        return np.nan
    if port["kind"] == "date":
        return (datetime.fromisoformat(str(cell)) - datetime(1899, 12, 30)) / timedelta(days=1)
    if port["kind"] == "time":
        return pd.Timedelta(cell).to_pytimedelta() / timedelta(days=1)
    if not isinstance(cell, str):
        return float(cell)
    number = float(re.sub(r"[^-\d.]", "", cell))
    return number / 100 if "divided by 100" in port["description"] else number


def feed(session, frame):
    return {
        port["name"]: np.array(frame[port["column"]].astype(object).fillna("").map(str), object)
        if port["type"] == "string"
        else np.array([_number(cell, port) for cell in frame[port["column"]]], np.float64)
        for port in described(session)
        if "column" in port
    }


def outputs_of(session, inputs):
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def chained(parts, job):
    """The guest's outputs for its rows to score, by id."""
    (guest, own), *hosts = job["parties"].items()
    rows = own["predict"]
    inputs = feed(parts[guest], rows)
    for name, host in hosts:
        table = host.get("predict", host["data"])
        table = table[table.id.isin(rows.id)]
        [(key, scores)] = outputs_of(parts[name], feed(parts[name], table)).items()
        inputs[key] = pd.DataFrame(scores, table.id).reindex(rows.id).to_numpy()
    return pd.DataFrame(outputs_of(parts[guest], inputs), rows.id.astype(str))


def require_same(found, scores_file):
    """Every column of scores.csv but the id's and the reasons, to far better than 1e-5."""
    written = pd.read_csv(scores_file, dtype=str, keep_default_na=False).set_index("id")
    written = written.drop(columns=["matched", *written.filter(like="reason_")])
    assert list(found) == list(written)
    assert sorted(found.index) == list(written.index)
    largest = 0.0
    for name, column in found.loc[written.index].items():
        if column.dtype == np.float64:
            expected = np.array([float(each or "nan") for each in written[name]])
            np.testing.assert_allclose(column, expected, rtol=1e-12, atol=1e-12, err_msg=name)
            largest = max(largest, np.nanmax(np.abs(column.to_numpy() - expected)))
        else:
            assert list(column) == list(written[name])
    print(f"largest difference: {largest:.1e}")
