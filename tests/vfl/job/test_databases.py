"""A query in a job: its URL, its variables and its secrets."""

import json
from pathlib import Path
from urllib.parse import quote

import pytest
from typer.testing import CliRunner

import vfl
from tests.databases import PASSWORD, SECRET
from vfl import InputError
from vfl.commands import app
from vfl.commands.drafting import draft
from vfl.events import Log
from vfl.job.databases import locate
from vfl.job.loading import dump_job
from vfl.run.loading import load_job
from vfl.run.manifest import job_of

PARTS = {"user": "ann", "password": PASSWORD, "dbname": "crm"}


def job_with(database, query="SELECT 1"):
    host = {"role": "host", "data": {"database": database, "query": query}}
    return {"parties": {"bank": {"role": "guest"}, "telco": host}}


def place_of(job):
    query = load_job(dump_job(load_job(job))).parties["telco"].data
    return locate(query.database, query.folder)


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    escaped = f"postgres://ann:{quote(PASSWORD, safe='')}@db:5432"
    values = {"PW": PASSWORD, "NAME": "ann", "PLACE": "db:5432", "PORT": "5432", "BASE": escaped}
    for name, value in (values | {"URL": f"{escaped}/crm\n"}).items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:${PW}@db:5432/crm",
        "postgresql+psycopg2://${NAME}:${PW}@${PLACE}/crm",
        "postgres://db:${PORT}/crm?user=ann&password=${PW}",
        f"postgresql://ann:{quote(PASSWORD, safe='')}@db:5432/crm",
        "${URL}",
        "${BASE}/crm",
    ],
)
def test_a_url_is_taken_as_people_write_it(url):
    server = place_of(job_with(url))
    assert (server.hosts, server.settings()) == ("db:5432", PARTS)


@pytest.mark.parametrize("password", ["a@b", "12/34", "a?b=c", "a#b c", "5%", "a:b@c/d", "%ff"])
def test_a_password_need_not_be_escaped(monkeypatch, password):
    url = f"postgresql://ann:{password}@a:1,[::1]:2/crm?sslmode=require&application_name=a@b"
    monkeypatch.setenv("URL", url)
    others = {"password": password, "sslmode": "require", "application_name": "a@b"}
    for server in (place_of(job_with(url)), place_of(job_with("${URL}"))):
        assert (server.hosts, server.settings()) == ("a:1,[::1]:2", PARTS | others)


@pytest.mark.parametrize(
    "url",
    [
        f"postgresql://ann:123/{SECRET}?options=x@db/crm",
        f"postgresql://ann:123?application_name={SECRET}@db",
        f"postgresql://ann:a@{SECRET}?user=b@db/crm",
        f"postgresql://ann:a@b/{SECRET}?dbname=c@db:5432",
        f"postgresql://ann:a@b/{SECRET}?password=c@db?sslmode=require",
        f"postgresql://db/crm?password=a&{SECRET}=b",
    ],
    ids=range(6),
)
def test_a_password_that_resembles_the_rest_of_a_url_is_refused(monkeypatch, url):
    monkeypatch.setenv("URL", url)
    for written, error in ((url, InputError), ("${URL}", ValueError)):
        with pytest.raises(error, match="not clear where the URL's password ends") as raised:
            place_of(job_with(written))
        assert SECRET not in str(raised.value)


def test_such_a_password_works_escaped_or_in_its_own_variable(monkeypatch):
    monkeypatch.setenv("PW", password := "a@b/c?user=d&e=f")
    for written in ("${PW}", "a%40b/c%3Fuser=d%26e=f"):
        for url in ("ann:{}@db/crm", "db/crm?password={}&user=ann"):
            server = place_of(job_with("postgresql://" + url.format(written)))
            assert (server.hosts, server.settings()) == ("db", PARTS | {"password": password})


def test_the_file_of_sqlite_is_found_from_the_job_file_or_from_the_root(tmp_path, monkeypatch):
    (file := tmp_path / "a b#%41.db").touch()
    monkeypatch.setenv("URL", f"sqlite:///{file.name}")
    monkeypatch.setenv("FILE", str(file))
    forms = [f"sqlite:///{file.name}", f"sqlite:///{file}", f"sqlite://{file}", "${URL}"]
    for url in (*forms, "sqlite:///${FILE}", "sqlite://${FILE}"):
        (tmp_path / "job.yaml").write_text(json.dumps(job_with(url)))
        assert place_of(tmp_path / "job.yaml") == file


def test_a_job_needs_no_variable_and_keeps_it_as_it_is_written():
    job = load_job(job_with(url := "postgresql://ann:${PW}@${UNSET}/crm"))
    assert dump_job(job)["parties"]["telco"]["data"]["database"] == url
    assert job_of(job, ["telco"])["parties"]["telco"]["data"]["database"] == url
    assert job_of(job, ["bank"])["parties"]["telco"] == {"role": "host"}


@pytest.mark.parametrize(
    ("url", "query"),
    [
        (f"postgresql://ann:{SECRET}@db/crm", "SELECT 1"),
        (f"postgresql://ann:a@b/{SECRET}?#@db/crm", "SELECT 1"),
        (f"postgresql://ann:${{PW}}{SECRET}@db/crm", "SELECT 1"),
        (f"postgresql://db/crm?password={SECRET}@x&sslpassword={SECRET}", "SELECT 1"),
        (f"${{BASE}}/crm?password={SECRET}", "SELECT 1"),
        ("${URL}", f"SELECT * FROM dblink('host=a password={SECRET}', 'SELECT 1')"),
        ("${URL}", f"SELECT * FROM dblink('password = ''a {SECRET}''', 'SELECT 1')"),
        ("${URL}", f"SELECT * FROM dblink('postgres://ann:{SECRET}@a/b', 'SELECT 1')"),
    ],
)
def test_a_manifest_has_no_password_that_the_job_spells_out(url, query):
    job = load_job(job_with(url, query))
    shown = job_of(job, ["telco"])
    assert SECRET not in json.dumps(shown) + repr(job)
    assert "SELECT 1" in load_job(shown).parties["telco"].data.query


URL = f"postgresql://ann:{SECRET}@db/crm"


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (f"data: {URL}", "{database: URL, query: SQL}"),
        (f"exclude: {URL}", "Only `data`"),
        (f"exclude: {{database: 'p://:{SECRET}@a'}}", "exclude"),
        (f"data: {{database: '{URL}'}}", "query: this key is missing"),
        (f"data: {{database: '{URL}', query: ' '}}", "write it in SQL"),
        (f"data: {{database: ['password={SECRET}'], query: a}}", "valid string"),
        (f"data: {{database: postgres://a:b,{SECRET}@db, query: a}}", "put quotes"),
        (f"data: {{database: {URL}, query: SELECT a, b FROM c}}", "put quotes"),
        (f"data: {{database: {URL}${{NAME}}, query: a}}", "put quotes around a value"),
        (f"data: {{database: '{URL}, query: a}}", "Mend the YAML"),
        (f"data: {{database: 'mysql://a:{SECRET}@db', query: a}}", "not mysql. Export"),
        (f"data: {{database: 'host=db password={SECRET}', query: a}}", "no URL"),
        (f"data: {{database: 'postgres://ann:{SECRET}/crm', query: a}}", "cannot be read"),
        (f"data: {{database: '{URL}${{A:-b}}', query: a}}", "write a variable as"),
        (f"data: {{database: '{URL}{'@' * 9000}', query: a}}", "the limit"),
        (f"data: {{database: '{URL}?{'user=a&' * 99}?', query: a}}", "cannot be read"),
        ("data: {database: 'sqlite://a.db', query: a}", "sqlite:///file.db"),
        (f"data:\n      database:{URL}", "{database: URL, query: SQL}"),
        (f"data: jdbc:postgresql://db/crm?password={SECRET}", "{database: URL, query: SQL}"),
        (f"engine: {{database:{URL}}}", "no key 'database:postgresql://…'"),
        (f"data: a.csv\n  {URL}:", "parties.postgresql://…"),
    ],
    ids=range(21),
)
def test_a_wrong_entry_is_refused_without_its_password(tmp_path, entry, cause):
    text = f"parties:\n  bank: {{role: guest}}\n  telco:\n    role: host\n    {entry}\n"
    (tmp_path / "job.yaml").write_text(text)
    with pytest.raises(InputError) as raised:
        load_job(tmp_path / "job.yaml")
    assert cause in str(raised.value)
    assert SECRET not in str(raised.value)


def test_init_refuses_a_url_without_its_password(tmp_path):
    with pytest.raises(InputError, match=r"reads files.*query: SQL") as raised:
        draft([Path(URL)], [], None, "stackboost", tmp_path, Log(print))
    assert SECRET not in str(raised.value)


@pytest.mark.parametrize(
    "url", [URL, f"mysql://ann:{SECRET}@db/crm", f"jdbc:postgresql://db/crm?password={SECRET}"]
)
def test_a_url_in_place_of_the_job_is_refused_without_its_password(url):
    for source in (url, Path(url)):
        with pytest.raises(InputError, match=r"no job file.*query: SQL") as raised:
            load_job(source)
        assert SECRET not in str(raised.value)


@pytest.mark.parametrize(
    "line",
    [
        "predict JOB --model URL",
        "train JOB --from URL",
        "train JOB --out URL",
        "serve JOB --model a --model URL",
        "export JOB --model URL --name bank --out a.onnx",
        "ledger JOB --name bank --against URL",
        "check JOB URL",
    ],
)
def test_a_url_elsewhere_in_a_command_is_refused_without_its_password(tmp_path, monkeypatch, line):
    (job := tmp_path / "job.yaml").write_text(json.dumps(job_with("${URL}")))
    arguments = [{"JOB": str(job), "URL": URL}.get(word, word) for word in line.split()]
    monkeypatch.setattr("vfl.commands.logged.begin", lambda *_: None)
    monkeypatch.chdir(tmp_path)
    done = CliRunner().invoke(app, arguments)
    said = f"{done.output}{done.exception}"
    assert SECRET not in said
    assert "takes no URL" in said or "://…" in said
    assert list(tmp_path.iterdir()) == [job]


def test_a_url_in_place_of_a_folder_is_refused_in_python(tmp_path):
    job = job_with("${URL}")
    for call in (
        lambda: vfl.predict(job, model=URL),
        lambda: vfl.train(job, tmp_path, from_model=URL),
        lambda: vfl.screen(job, out=URL),
    ):
        with pytest.raises(InputError, match="takes no URL") as raised:
            call()
        assert SECRET not in str(raised.value)


def test_set_takes_sql_as_it_is_and_puts_a_query_in_the_place_of_a_file():
    job, key = job_with("${URL}"), "parties.telco.data"
    sql = "SELECT a, b FROM c WHERE d = 'e: f #1' AND g LIKE '%h'"
    job["parties"]["telco"]["data"] = "telco.csv"
    query = load_job(job, [f"{key}.query={sql}", f"{key}.database=${{A}}"]).parties["telco"].data
    assert (query.database, query.query) == ("${A}", sql)
    for setting in (f"{key}.database {URL}", f"{URL}?sslmode=require"):
        with pytest.raises(InputError, match="has no value") as raised:
            load_job(job, [setting])
        assert SECRET not in str(raised.value)
