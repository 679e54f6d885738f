"""What the service makes of values, and of requests that are wrong."""

import json
import socket
import subprocess
import sys
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from tests.jobs import customers, with_keys
from tests.running import run
from tests.serving import TOKEN, Client, InProcess, as_replies, small_job
from vfl.serving.http.body import MOST_BYTES, MOST_ROWS, _Outline


@pytest.fixture(scope="module")
def service(trees, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("service")
        with closing(InProcess(trees.without_fallback, trees.model, folder, patch)) as service:
            yield service.start_all()


def refusal(service, body, status=422):
    """A refused request costs no lookup."""
    before = len(service.sent("lookup"))
    found, reply = service.client.post(body)
    assert (found, len(service.sent("lookup"))) == (status, before), reply
    [fault] = reply["detail"]
    return fault["loc"][1:], fault["msg"]


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("x0", "many", "'many' is not a number"),
        ("x0", True, "true is not a number"),
        ("x0", [1], "a list or an object"),
        ("x2", {"a": 1}, "a list or an object"),
        ("x0", 1e200, "infinite or nearly so"),
        ("x0", 10**400, "infinite or nearly so"),
        ("x0", float("inf"), "infinite or nearly so"),
        ("x0", "1,234", "Set `decimal`"),
        ("x0", "5 kg", "the unit 'kg'"),
        ("x2", "\ud800", "not Unicode"),
        ("id", None, "the id is empty"),
        ("id", " ", "the id is empty"),
        ("id", 1.5, "Send it as text"),
        ("id", True, "Send it as text"),
        ("id", "a\x1fb", "control character"),
        pytest.param("x2", "a" + "\u0301\u0316" * 500_000, "1,000 characters", id="long category"),
        pytest.param("x0", "1" * 1001, "1,000 characters", id="long number"),
        pytest.param("id", "a" * 1001, "1,000 characters", id="long id"),
    ],
)
def test_a_wrong_value_is_refused_with_its_row_and_field(trees, service, field, value, words):
    rows = [*trees.rows[:2], trees.rows[2] | {field: value}, trees.rows[3]]
    if value == "5 kg":
        rows = [row | {field: None} for row in rows[:2]] + rows[2:3]
    place, message = refusal(service, {"rows": rows})
    assert place == ["rows", 2, field]
    assert words in message


def test_a_missing_field_and_a_repeated_key(trees, service):
    first, second = trees.rows[:2]
    lacking = {key: value for key, value in second.items() if key != "x1"}
    place, message = refusal(service, {"rows": [first, lacking]})
    assert (place, "send null" in message) == (["rows", 1, "x1"], True)
    twice = json.dumps({"rows": [first, second | {"again": 1}]}).replace("again", "x0")
    place, message = refusal(service, twice.encode())
    assert (place, "repeated" in message) == (["rows", 1, "x0"], True)
    assert refusal(service, {"rows": [lacking | {"X1": 1, " x1": 2}]})[0] == ["rows", 0, "x1"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "not JSON"),
        (b'{"rows": [{"id": "a"', "not JSON"),
        ('{"rows": []}'.encode("utf-16"), "UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"rows": [], "rows": []}', "repeated"),
        (b"[]", "no list of rows"),
        (b'{"rows": [7]}', "row 0 is no object"),
        (b'{"rows": [], "reason": 4}', "'reason' is unknown"),
        (b'{"rows": [], "reasons": -1}', "from 0 to 100"),
        (b'{"rows": [], "reasons": true}', "from 0 to 100"),
        (b'{"rows": [{"note": %b}]}' % (b"[" * 70 + b"]" * 70), "nested too deeply"),
        (b'{"rows": [], "reasons": %b}' % (b"1" * 5000), "too long a number"),
    ],
    ids=range(12),
)
def test_a_wrong_body_is_refused(service, body, words):
    assert words in refusal(service, body)[1]


def test_a_long_key_is_refused_in_few_words_and_an_ignored_text_may_be_long(trees, service):
    row, key = trees.rows[0], "a" + "\u0301\u0316" * 126
    for body, place in (({"rows": [row, row | {key: 1}]}, ["rows", 1]), ({key: 1}, [])):
        found, message = refusal(service, body)
        assert (found, "1,000 characters" in message, len(message) < 200) == (place, True, True)
    assert service.client.score([row | {key[:-2]: 9 * key}]) == trees.expected[:1]


@pytest.mark.parametrize(
    "rows",
    [
        [{"note": [0] * 102}],
        [{"note": [[]] * 50}] * 10,
        [{f"{row}-{at}": 0 for at in range(60)} for row in range(2)],
        [{letter * 1000: 0 for letter in "abc"}],
    ],
    ids=["values", "lists", "keys", "letters"],
)
def test_a_body_with_too_much_structure_is_refused(service, monkeypatch, rows):
    monkeypatch.setattr("vfl.serving.http.body.MOST_FIELDS", 100)
    monkeypatch.setattr("vfl.serving.http.body.MOST_CONTAINERS", 500)
    monkeypatch.setattr("vfl.serving.http.body.MOST_LETTERS_IN_KEYS", 2000)
    assert "100 values in a row" in refusal(service, {"rows": rows}, 413)[1]


def test_no_rows_have_no_scores_and_an_unknown_id_has_none(trees, service):
    assert service.client.score([]) == []
    [row] = service.client.score([trees.rows[0] | {"id": "nobody"}], reasons=2)
    assert row == {"id": "nobody", "matched": False} | dict.fromkeys(
        ("model", "score", "prediction", "reasons")
    )


@pytest.mark.parametrize(
    ("header", "start"),
    [
        (f"Content-Length: {MOST_BYTES + 1}", b""),
        (f"Content-Length: {MOST_BYTES}", b'{"rows": [' + b'{"id": "a"},' * (MOST_ROWS + 1)),
        ("Transfer-Encoding: chunked", b"%x\r\n" % (2 * MOST_BYTES) + b" " * (MOST_BYTES + 1)),
    ],
    ids=["announced", "rows", "chunks"],
)
def test_too_much_is_refused_before_it_has_all_been_sent(service, header, start):
    with socket.create_connection(("127.0.0.1", service.port), timeout=60) as connection:
        head = f"POST /v1/score HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}"
        connection.sendall(f"{head}\r\n{header}\r\n\r\n".encode() + start)
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_the_largest_batch_passes_whatever_its_texts_hold(trees, service):
    row = trees.rows[trees.first(matched=True)] | {"note": '{{"\\{'}
    assert len(service.client.score([row] * MOST_ROWS)) == MOST_ROWS
    assert "10,000 rows" in refusal(service, {"rows": [row] * (MOST_ROWS + 1)}, 413)[1]


def test_rows_are_counted_however_the_chunks_fall():
    text = json.dumps({"rows": [{'a"{': "\\", "b\\\\": [{"c": '\\"{'}]}, {}]}).encode()
    for size in range(1, len(text)):
        objects = _Outline()
        for start in range(0, len(text), size):
            objects.feed(text[start : start + size])
        assert objects.rows == 2


def test_values_are_read_as_in_a_file(folder, services):
    frame, random = customers(400, 6), np.random.default_rng(0)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta((100 * frame.x1).round(), "D")
    frame = frame.assign(
        id=[f"{at:04}" for at in range(len(frame))],
        x0=[f"{100 * each:.2f} €".replace(".", ",") for each in frame.x0],
        x1=days.dt.strftime("%d/%m/%Y"),
        x2=np.where(random.random(len(frame)) < 0.2, -999, frame.x2),
        x3=np.array(["1", "true", "Köln"])[np.digitize(frame.x3, [-0.5, 0.5])],
        flag=frame.y.astype(bool) ^ (random.random(len(frame)) < 0.3),
        x4=frame.x4.astype(np.float32),
    )
    job = small_job("vflwc", [["x5"]], frame)
    job = with_keys(job, bank={"missing": ["-999", "n/a"], "decimal": ",", "categorical": "x3"})
    model = run(job, folder()).out
    expected = as_replies(run(job, folder(), model=model).scores)
    client = services(job, model).start_all().client
    plain = job["parties"]["bank"]["predict"].to_dict("records")
    assert client.score(plain) == expected

    def respelt(row):
        category = {"1": 1.0, "true": True, "Köln": " Ko\u0308ln"}[row["x3"]]
        gap = "N/A" if row["x2"] == -999 else str(row["x2"]).replace(".", ",")
        row = row | {"id": f" {row['id']} ", "x2": gap, "x3": category, "flag": int(row["flag"])}
        return {key.upper(): value for key, value in row.items()}

    mixed = [respelt(row) if at % 2 else row for at, row in enumerate(plain)]
    assert client.score(mixed) == expected
    assert [client.score([row])[0] for row in mixed[:20]] == expected[:20]
    _, reply = client.post(
        {"rows": [plain[0] | {"x0": float(plain[0]["x0"][:-2].replace(",", "."))}]}
    )
    assert reply["rows"] == expected[:1]
    assert "has no unit, but had the unit" in reply["warnings"][0]
    # An id that is a number has lost its zeros.
    assert not any(
        row["matched"] for row in client.score([r | {"id": int(r["id"])} for r in plain])
    )


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("x0", "1.234", "row 1, column 'x0': '1.234' can be read in two ways"),
        ("x2", "hihg", "row 1, column 'x2': the category 'hihg' is not known from training."),
        ("x0", "0.234", None),
        ("x2", " HIGH ", None),
    ],
)
def test_a_doubtful_value_is_scored_with_a_warning(trees, service, field, value, words):
    _, reply = service.client.post({"rows": [trees.rows[0], trees.rows[1] | {field: value}]})
    assert [words in each for each in reply.get("warnings", [])] == ([True] if words else [])


def test_an_id_of_two_columns(folder, services):
    job = small_job("vflwc")
    for party in job["parties"].values():
        for key in party.keys() & {"data", "validation", "predict"}:
            party[key] = party[key].assign(branch=party[key].id.str[-1], id=party[key].id.str[:-1])
        party["id"] = ["id", "branch"]
    model = run(job, folder()).out
    expected = as_replies(run(job, folder(), model=model).scores)
    rows = job["parties"]["bank"]["predict"].replace({np.nan: None}).to_dict("records")
    assert services(job, model).start_all().client.score(rows) == expected


def test_the_schema_has_the_models_columns(service):
    schema = json.loads(service.client.request("/openapi.json")[1])
    body = schema["paths"]["/v1/score"]["post"]["requestBody"]["content"]["application/json"]
    row = body["schema"]["properties"]["rows"]["items"]
    assert row["required"] == ["id", "x0", "x1", "x2"]
    kinds = [row["properties"][name]["type"] for name in row["required"]]
    assert kinds == ["string", ["number", "null"], ["number", "null"], ["string", "null"]]


@pytest.mark.full
def test_schemathesis_finds_no_server_error_and_no_reply_off_the_schema(trees, services, tmp_path):
    job = trees.job | {"scorecard": True}
    service = services(job, trees.model, by_command=True)
    service.start(None, VFL_API_TOKEN="secret").wait_until("ready")
    checks = "not_a_server_error,response_schema_conformance,content_type_conformance,ignored_auth"
    command = [sys.executable, "-m", "schemathesis.cli", "run", "--checks", checks, "--seed", "1"]
    command += ["--max-examples", "300", "-H", "Authorization: Bearer secret", "--no-color"]
    url = f"http://127.0.0.1:{service.port}/openapi.json"
    done = subprocess.run([*command, url], cwd=tmp_path, capture_output=True, text=True)
    print(done.stdout)
    assert done.returncode == 0, done.stderr
    client = Client(service.port, "secret")
    assert client.metric("vfl_request_seconds_count", status="200") > 100
    assert client.metric("vfl_request_seconds_count", status="422") > 20


def test_metrics_count_what_was_scored(trees, services):
    client = services(trees.job, trees.model).start_all().client
    matched = sum(row["matched"] for row in trees.expected)
    assert client.metric("vfl_score_psi", model="federated") is None
    client.score(trees.rows)
    client.post({"rows": 7})
    others = len(trees.rows) - matched
    assert client.metric("vfl_rows_total", matched="true") == matched
    assert client.metric("vfl_rows_total", matched="false") == others
    assert client.metric("vfl_fallbacks_total", cause="unmatched") == others
    assert client.metric("vfl_lookups_today", host="host1") == len(trees.rows)
    assert client.metric("vfl_table_rows", host="host1") == 450
    assert client.metric("vfl_request_seconds_count", status="200") == 1
    assert client.metric("vfl_request_seconds_count", status="422") == 1
    assert client.metric("vfl_unknown_categories_total", column="x2") == 0
    # They are the validation rows themselves.
    assert client.metric("vfl_score_psi", model="federated") == pytest.approx(0, abs=1e-9)
    assert client.metric("vfl_scores_shifted", model="federated") == 0

    client.score([row | {"x0": 50, "x1": -50, "x2": "new"} for row in trees.rows] * 5)
    assert client.metric("vfl_unknown_categories_total", column="x2") == 5 * len(trees.rows)
    assert client.metric("vfl_score_psi", model="federated") > 0.25
    assert client.metric("vfl_scores_shifted", model="federated") == 1
