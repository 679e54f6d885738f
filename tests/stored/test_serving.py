"""A service goes on with the tables, keys and counts that a release has kept."""

import json
import shutil

import pytest

from tests.running import wait_until
from tests.serving import applicants
from tests.stored.jobs import FORMAT2, HELD, MODELS, SAMPLES, SERVED, read_table
from vfl.events import Log
from vfl.model.parts import read_part
from vfl.run.trained import model_type
from vfl.serving.host import keys, source
from vfl.serving.http.settings import HttpSettings, with_token
from vfl.serving.oprf import Blind
from vfl.serving.table import Table
from vfl.terms.tally import Tally

KEPT = FORMAT2 / "served" / "host1" / "serving"
LATEST = SAMPLES / "format3" / "serving"
OPENED = [KEPT, LATEST, *(FORMAT2 / "serving" / name for name in SERVED)]


def tables_in(folder):
    return sorted(path.relative_to(folder) for path in folder.glob("*/serving/*.table"))


def test_a_hosts_table_key_and_count(tmp_path, monkeypatch):
    kept = shutil.copytree(KEPT, tmp_path / "serving")
    [name] = keys.stored_tables(kept)
    blind, ids = Blind(), [b"80", b"81"]
    evaluated = keys.read_key(kept, name).scalar.times(blind.points(ids))
    assert Table(kept, name).open(blind.secrets(ids, evaluated))[0].tolist() == [False, True]
    monkeypatch.setattr("vfl.terms.tally.today", lambda: "2026-12-29")
    assert Tally(kept / "lookups.json").today == 20


def test_a_token_counts_with_checksums_and_a_key_that_knows_its_file(tmp_path, monkeypatch):
    folder = shutil.copytree(LATEST, tmp_path / "kept")
    guest, host = folder / "bank" / "serving", folder / "host1" / "serving"
    [name] = keys.stored_tables(host)
    key, blind, ids = keys.read_key(host, name), Blind(), [b"149", b"150"]
    secrets = blind.secrets(ids, key.scalar.times(blind.points(ids)))
    assert Table(guest, name).open(secrets)[0].tolist() == [True, False]
    assert (key.extent.rows, key.extent.ends_a_line) == (150, True)
    monkeypatch.setattr("vfl.terms.tally.today", lambda: "2026-12-31")
    assert Tally(host / "lookups.json").today == Tally(guest / "lookups.host1.json").today == HELD
    settings = with_token(HttpSettings("127.0.0.1:8080", False, None, False), guest, Log(print))
    assert settings.token == (LATEST / "bank" / "serving" / "token").read_text()


@pytest.mark.parametrize("name", SERVED)
def test_a_service_scores_from_its_stored_tables_and_counts_on(monkeypatch, services, name):
    # A host seals again under a new version or new keys, and would then not use the stored table.
    monkeypatch.setattr(source, "VERSION", "0.2.0")
    monkeypatch.setattr(source, "_KEYS", source._KEYS - {"percent"})
    monkeypatch.setattr("vfl.terms.tally.today", lambda: "2026-12-31")
    job, model, stored = MODELS[name], FORMAT2 / "models" / name, FORMAT2 / "serving" / name
    service = services(job, model)
    shutil.copytree(stored, service.folder, dirs_exist_ok=True)
    rows = service.start_all().client.score(applicants(job), reasons=2)

    expected = read_table(model / "bank" / "scores.csv")
    assert [row["matched"] for row in rows] == expected.matched.tolist()
    scored = expected[expected.score.notna()]
    rows = [row for row in rows if row["score"] is not None]
    assert [row["score"] for row in rows] == pytest.approx(scored.score.tolist(), abs=1e-12)
    assert [row["reasons"] for row in rows] == [
        both.dropna().tolist() for _, both in scored[["reason_1", "reason_2"]].iterrows()
    ]
    assert tables_in(service.folder) == tables_in(stored)
    for host in service.names[1:]:
        [table] = keys.stored_tables(service.state(host))
        assert [each.table for each in service.entries(host) if each.table] == [table]
        service.stop(host)
        service.start(host)
        wait_until(lambda own=host: service.log().count(f"{own}: It has answered") == 2)
        assert service.client.metric("vfl_lookups_today", host=host) == 2 * HELD
        assert Tally(service.count_of(host)).today == 2 * HELD


def test_a_stored_host_has_as_many_customers_as_trained():
    folder = FORMAT2 / "models" / "vflwc"
    trained = json.loads((folder / "bank" / "model.json").read_text())["profile"]["scores"][0]
    assert read_part(folder, "host1", model_type).customers == sum(trained["train"]["counts"])
    assert read_part(folder, "bank", model_type).customers is None
