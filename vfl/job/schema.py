"""The keys of a job, and the rules between them.

The docstring under each key is its entry in docs/reference/job-file.md, and a comment above a key
starts a group there. Run scripts/references after a change.
"""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)

from vfl.errors import suggest
from vfl.job import DEFAULT_PROTOCOL, databases
from vfl.job.params import Params, Positive
from vfl.job.section import Section, true_for_defaults
from vfl.job.units import BitsPerSecond, Bytes, Delay, Seconds

MAX_PARTIES = 64
_MOST_REPLICAS = 64
_MOST_CELLS = 10**9
# Beside the job file, it has each party's `state`.
STATE_FOLDER = Path(".vfl")
# A party's keys that name a table.
FILE_KEYS = ("data", "validation", "predict")
Role: TypeAlias = Literal["guest", "host", "coordinator"]


class ProtocolKeys(NamedTuple):
    """All that the schema needs to know of a protocol."""

    params: type[Params]
    has_coordinator: bool


def _protocols(info: ValidationInfo) -> Mapping[str, ProtocolKeys]:
    assert info.context is not None, "jobs are made by load_job"
    protocols: Mapping[str, ProtocolKeys] = info.context["protocols"]
    return protocols


def choice_of(protocols: Iterable[str]) -> str:
    """What a job writes to get one of these."""
    return " or ".join(f"`protocol: {name}`" for name in protocols)


def _without_keys_of_others(given: Any, chosen: str, protocols: Mapping[str, ProtocolKeys]) -> Any:
    """It refuses those that have a value. One without counts as not given."""
    if not isinstance(given, dict):
        return given
    own = {}
    for key, value in given.items():
        owners = [name for name, keys in protocols.items() if key in keys.params.model_fields]
        if not owners or chosen in owners:
            own[key] = value
        elif value is not None:
            raise ValueError(
                f"`{key}` is a key of {' and '.join(owners)}, and means nothing to {chosen}. "
                f"Remove it, or write {choice_of(owners)}."
            )
    return own


def _resolve(path: Path, info: ValidationInfo) -> Path:
    if "\0" in str(path):
        raise ValueError("a path cannot hold a null character.")
    return Path((info.context or {}).get("folder", ""), os.path.expanduser(path)).absolute()


def _no_url(value: Any) -> Any:
    """As a path it would be shown in errors, with its password."""
    if isinstance(value, str) and re.search(
        r"(postgres|sqlite)[\w+]{0,20}://|://[^@]{0,999}@", value
    ):
        raise ValueError(
            "this is a URL, and no path. Only `data`, `validation` and `predict` can be in a "
            "database. Write those as {database: URL, query: SQL}."
        )
    return value


File = Annotated[Path, BeforeValidator(_no_url), AfterValidator(_resolve)]


class Query(Section):
    """A table in a database, in place of a path under `data`, `validation` or `predict`."""

    database: Annotated[str, AfterValidator(databases.checked), Field(repr=False)]
    """The URL, like `postgresql://user:${PASSWORD}@host:5432/name` or `sqlite:///file.db`.
    `${NAME}` is an environment variable, which is read only where the query runs.
    """
    query: Annotated[str, Field(repr=False)]
    """The SELECT that gives the rows."""
    folder: File = Field(default=Path(), validate_default=True)
    """Where a relative path of a SQLite file starts. By default it is the job file's folder."""

    @model_validator(mode="before")
    @classmethod
    def _only_its_keys(cls, given: Any) -> Any:
        """It names no other key, since that may be the end of a password."""
        if isinstance(given, dict) and given.keys() - cls.model_fields.keys():
            raise ValueError(
                "a query has the keys `database` and `query`, and no others. Between braces, put "
                "quotes around both values."
            )
        return given

    @field_validator("query")
    @classmethod
    def _some_text(cls, value: str) -> str:
        if not value.strip() or "\0" in value:
            raise ValueError("write it in SQL, like SELECT * FROM customers.")
        return value

    def without_secrets(self) -> Query:
        hidden = {"database": databases.shown(self.database)}
        return self.model_copy(update=hidden | {"query": databases.shown_sql(self.query)})


def _source(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, str | Path):
        return _resolve(Path(_no_url(value)), info)
    if isinstance(value, dict | Query):
        return Query.model_validate(value, context=info.context)
    if hasattr(value, "columns") and hasattr(value, "iloc"):
        return value
    raise ValueError(
        "expected the path of a file, {database: URL, query: SQL}, or a pandas data frame."
    )


def _as_written(source: Any) -> Any:
    return source.model_dump(mode="json") if isinstance(source, Query) else str(source)


# A path, a `Query`, or until the launcher has written it to a file, a data frame.
Source = Annotated[Any, PlainValidator(_source), PlainSerializer(_as_written)]
_ONE_OR_SEVERAL = BeforeValidator(lambda one: one if isinstance(one, list | tuple) else [one])
Names = Annotated[list[str], _ONE_OR_SEVERAL]


class Tls(Section):
    """The files of mutual TLS, in PEM. `vfl certs` makes some for a trial."""

    ca: File
    """The certificates of the authorities that sign for the peers. Each can vouch for every name.
    """
    cert: File
    """The party's own certificate, or a chain that starts with it."""
    key: File
    """The private key of that certificate: RSA, P-256 or P-384."""


_PLACE = r"([\w.-]+|\[[\da-fA-F:.]+\]):(\d{1,5})"


def is_place(text: str) -> bool:
    match = re.fullmatch(_PLACE, text, re.ASCII)
    return match is not None and 0 < int(match[2]) < 65536


def _host_and_port(text: str) -> str:
    if not is_place(text):
        raise ValueError("write it as host:port, like bank.example:7000.")
    return text


def _proxy_url(text: str) -> str:
    """gRPC dials directly where it cannot read the URL, as with a second @, even an escaped one."""
    login = r"(?:[\w.~!$&'()*+,;=:-]|%(?!40)[\da-fA-F]{2})+@"
    match = re.fullmatch(rf"(?:http://)?({login})?([^/]+)/?", text, re.ASCII)
    if match is None or not is_place(match[2]):
        raise ValueError(
            "write it like http://proxy.example:3128, or with user:password@ before the host. "
            "Escape other signs in those as in a URL. They cannot hold an @."
        )
    return f"http://{match[1] or ''}{match[2]}"


def _distinct(addresses: list[str]) -> list[str]:
    if len(set(addresses)) < len(addresses):
        raise ValueError("an address is there twice. Give each replica its own.")
    return addresses


Address = Annotated[str, AfterValidator(_host_and_port)]
Replicas = Annotated[
    list[Address],
    Field(min_length=1, max_length=_MOST_REPLICAS),
    _ONE_OR_SEVERAL,
    AfterValidator(_distinct),
]


class EngineSpec(Section):
    """Where a party does its heavy work. `engine: local` is short for `engine: {name: local}`."""

    name: Literal["local", "dask"] = "local"
    """`local` is the party's own process. `dask` needs either `address` or `workers`."""
    address: str | None = None
    """A running Dask scheduler, like `tls://scheduler.example:8786`."""
    workers: Annotated[int, Field(ge=1, le=1024)] | None = None
    """The number of Dask workers to start on this machine, each of which needs 200 MiB. They share
    the CPUs, unless the party's `threads` gives the number for each.
    """
    tls: Tls | None = None
    """The credentials for the scheduler at `address`."""
    spool: File | None = None
    """A folder that the party writes and its workers read. By default it is the party's temporary
    folder, which serves only workers on the same machine. Only the party's user may read what is in
    it. If the workers run as another user, set the folder's setgid bit, which admits its group.
    """
    insecure: bool = False
    """As `--insecure` does, it admits a cluster without TLS on other machines."""

    @field_validator("address")
    @classmethod
    def _of_a_scheduler(cls, value: str) -> str:
        if not is_place(re.sub("^(tcp|tls)://", "", value)):
            raise ValueError("write it as Dask does, like tls://scheduler.example:8786.")
        return value

    @property
    def url(self) -> str | None:
        """The address with its scheme."""
        if self.address is None or "://" in self.address:
            return self.address
        return f"{'tls' if self.tls else 'tcp'}://{self.address}"

    @model_validator(mode="after")
    def _one_cluster(self) -> EngineSpec:
        if self.name == "local" and (self.address or self.workers or self.tls or self.spool):
            raise ValueError("these keys belong to Dask. Add `name: dask`, or remove them.")
        if self.name == "dask" and (self.address is None) == (self.workers is None):
            raise ValueError("give either `address` of a scheduler, or `workers` to start here.")
        if self.tls and (self.workers or str(self.address).startswith("tcp://")):
            raise ValueError("`tls` needs an `address` like tls://scheduler.example:8786.")
        return self


def by_name(value: Any) -> Any:
    """`backend: paillier` is short for `backend: {name: paillier}`."""
    return {"name": value} if isinstance(value, str) else value


class ValidateFrom(Section):
    """Splits the guest's rows by time, like `{column: opened, value: 2025-07-01}`."""

    column: str
    """A column of dates or numbers. It is not used as a feature."""
    value: str
    """Rows at or past this value validate, and the earlier ones train. Write it as the file does,
    or as a date like 2025-07-01.
    """

    @field_validator("value", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        """From Python it may be a date."""
        return value if isinstance(value, list | dict) else str(value)


class Phone(Section):
    """Reads the ids as telephone numbers, like `{phone: GB}`."""

    phone: str
    """The region of numbers that lack a country code, as two letters of ISO 3166."""


def _normalization(value: Any) -> Any:
    if isinstance(value, Phone) or value in ("email", "digits"):
        return value
    if not isinstance(value, dict) or list(value) != ["phone"] or not value["phone"]:
        raise ValueError(
            "write email, digits, or {phone: GB} with the region of numbers that lack a country "
            "code."
        )
    from phonenumbers import SUPPORTED_REGIONS

    if (region := str(value["phone"]).upper()) not in SUPPORTED_REGIONS:
        raise ValueError(
            f"there is no region {value['phone']!r}. Write the country's two letters of ISO 3166, "
            "like US, DE, or GB for the United Kingdom."
        )
    return Phone(phone=region)


def _no_truth(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it must be a number.")
    return value


Budget = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(_no_truth)]
# A host's. `vfl.terms.limits` has their defaults.
TERMS = ("min_overlap", "max_ids", "max_exposure", "max_screenings", "max_lookups")


class PartySpec(Section):
    """One entry under `parties`.

    A party *runs alone* when it is started with `--name`, or with `name=` from Python. It then
    reads only its own files, and needs of the others' entries only their roles and how to reach
    them.
    """

    # Role and tables
    role: Role
    """The guest has the labels, and a host has further columns. A coordinator has no data, and
    holds the key in `hetero_lr`.
    """
    data: Source | None = None
    """The training rows. A host without `validation` or `predict` looks those rows up here too."""
    validation: Source | None = None
    """The rows to validate on. If a host has this key, the guest needs it too."""
    predict: Source | None = None
    """The rows that `vfl predict` scores, which need no label. For `vfl serve`, a host's rows to
    answer from.
    """

    # Ids
    id: Annotated[Names, Field(min_length=1)] = ["id"]
    """The column or columns on which the parties' rows are matched."""
    normalize: Annotated[
        Literal["email", "digits"] | Phone | None, BeforeValidator(_normalization)
    ] = None
    """Makes ids match however they were typed. Rows with a blank id, or one that several rows
    share, are then left out.
    """
    exclude: File | None = None
    """A file of ids, one a line, that take no part in any command."""

    # Columns
    label: str | None = None
    """The guest's column to predict."""
    features: Names | None = None
    """The columns to use. By default, all that have no other purpose."""
    drop: Names = []
    """The columns to leave out."""
    categorical: Names = []
    """Columns whose numbers or codes stand for categories, such as postcodes."""
    weight: str | None = None
    """The guest's column of row weights."""
    positive_label: str | None = None
    """The value of the guest's label that counts as positive. It is needed unless the values settle
    that, as 0 and 1 or `good` and `bad` do.
    """
    offset: str | None = None
    """The guest's column that is added to each row's margin, such as the logarithm of the time
    insured. It cannot be combined with `multiclass` or `scorecard`.
    """
    join: Annotated[Names, Field(min_length=1)] | None = None
    """The guest's column or columns that match the hosts' `id`, where several of its rows share a
    customer.
    """
    validate_from: ValidateFrom | None = None
    """Has the guest validate on its latest rows, in place of `validation` and
    `validation_fraction`.
    """

    # How a file is written
    header: bool | list[str] = True
    """With `false` the columns are named 1, 2 and so on. A list gives their names."""
    delimiter: str | None = None
    """One character, or the word `tab`. By default it is found from the file."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. By default it is found from the file."""
    encoding: str | None = None
    """Like `utf-8`, `utf-16` or `cp1252`. By default it is found from the file."""
    sheet: str | None = None
    """The name of the workbook's sheet to read."""
    missing: Names | None = None
    """The spellings of a missing value, like `[unknown, -999]`, in place of the built-in list. An
    empty cell is always missing.
    """
    date_format: str | dict[str, str] | None = None
    """Settles the order of day, month and year, like `"%d/%m/%Y"`, and the century of a year of two
    digits, like `"%d/%m/20%y"`. `{born: "%d/%m/19%y"}` does so by column. YAML needs the quotes.
    """
    percent: Names = []
    """Columns in which a bare `7` means 7%."""

    # The party's part of the model
    monotone: dict[str, int] = {}
    """For trees, the columns along which the score may only rise (1) or only fall (-1), like
    `{debt: 1, income: -1}`.
    """
    disclose: bool | dict[str, str] = False
    """What the guest may call a host's columns in reasons, screenings and scorecards. With `false`
    it gets no names, and with `true` the real ones. `{calls: usage, data: usage}` gives columns a
    public name, which several may share.
    """

    # Consent, state and a host's terms
    accept_column_leakage: bool = False
    """With `true`, a host that runs alone consents to protocols that show its columns to the guest.
    Only its own job counts.
    """
    state: File | None = None
    """The folder in which a party that runs alone keeps its ledger, and a host its budgets and
    aliases. By default it is `.vfl/<party>` beside the job file, or in the working directory if the
    job is no file. `vfl host` needs it to be set.
    """
    min_overlap: Budget | None = None
    """The fewest shared customers on which a host that runs alone trains or screens. Those that
    only validate do not count.
    """
    max_ids: Budget | None = None
    """The most ids that a guest may bring to a host that runs alone for training and screening in a
    day. A day ends at 00:00 UTC.
    """
    max_exposure: Annotated[float, Field(ge=0, le=1), BeforeValidator(_no_truth)] | None = None
    """How well a guest may be able to estimate the median column of a host that runs alone, as an
    R² over all runs together. 1 means no limit. The default spares the first two scores about a
    customer, and does not apply with `accept_column_leakage`.
    """
    max_screenings: Budget | None = None
    """How often a host that runs alone screens one file for a guest. An unchanged repeat does not
    count.
    """
    max_lookups: Budget | None = None
    """The most ids that a guest may have a host score in a day, in `vfl predict` and `vfl serve`
    together. With all parties on one machine, only a value that is written applies.
    """

    # The network, for a party that runs alone
    address: Address | None = None
    """Where the others reach this party. Hosts dial the guest, and all dial a coordinator, so a
    host needs none.
    """
    serve_address: Replicas | None = None
    """Where hosts reach the guest's `vfl serve`: one address, or one for each replica. By default
    it is `address`.
    """
    listen: Address | None = None
    """Where the party listens, if that is not `address`, as behind an ingress or in a container."""
    proxy: Annotated[str, AfterValidator(_proxy_url)] | None = None
    """The HTTP CONNECT proxy that the party dials through, like `http://proxy.example:3128`, with
    any `user:password@` before the host. Variables such as `https_proxy` have no effect.
    """
    tls: Tls | None = None
    """The party's credentials. It needs them unless all addresses are on loopback, or `--insecure`
    is given.
    """
    tls_name: str | None = None
    """The name in the party's certificate, if that is not the party's own. Write it in every
    party's job.
    """

    # Resources
    threads: Annotated[int, Field(ge=1, le=1024)] | None = None
    """The number of threads. By default there is one for each CPU that the process may use."""
    engine: Annotated[EngineSpec | None, BeforeValidator(by_name)] = None
    """The party's own engine, in place of the job's. A coordinator has none."""
    cpus: Annotated[float, Field(ge=0.01, le=1024)] | None = None
    """The CPUs of the party's container in `vfl simulate`."""
    memory: Bytes | None = None
    """The memory of the party's container in `vfl simulate`, with a unit, like `4GiB`."""

    @field_validator("positive_label", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> str:
        return str(value)

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, value: str) -> str:
        value = {"tab": "\t", "\\t": "\t"}.get(value, value)
        if len(value) != 1 or not value.isascii() or value in '"\r\n\0':
            raise ValueError('it must be one character, like ";", or the word tab.')
        return value

    @field_validator("missing", mode="before")
    @classmethod
    def _null_is_a_spelling(cls, value: Any) -> Any:
        if not isinstance(value, list | tuple):
            return value
        return ["null" if each is None else each for each in value]

    @field_validator("monotone", mode="before")
    @classmethod
    def _up_or_down(cls, value: Any) -> dict[str, int]:
        cure = "Write 1 if the score may only rise with it, or -1 if it may only fall."
        if not isinstance(value, dict):
            raise ValueError("write each column with its direction, like {income: -1, debt: 1}.")
        for column, direction in value.items():
            if str(direction) not in ("1", "+1", "-1"):
                raise ValueError(f"{column!r} has the direction {direction!r}. {cure}")
        return {str(column): int(direction) for column, direction in value.items()}

    @field_validator("disclose", mode="before")
    @classmethod
    def _all_none_or_names(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            if str(value).lower() not in ("true", "false", "yes", "no"):
                raise ValueError("write true, false, or public names like {calls_3m: usage}.")
            return str(value).lower() in ("true", "yes")
        for column, name in value.items():
            # `calls: false` must not disclose the column under the name "false".
            if not isinstance(name, str) or name.strip().lower() in ("", "true", "false"):
                raise ValueError(
                    f"{column!r} needs a public name. Give it one, or leave the column out."
                )
        return {str(column): name.strip() for column, name in value.items()}

    @field_validator("date_format")
    @classmethod
    def _reads_back(cls, value: str | dict[str, str]) -> str | dict[str, str]:
        day = datetime(2001, 11, 1, tzinfo=timezone.utc)
        with suppress(ValueError, re.error):
            if all(
                "%" in form and datetime.strptime(day.strftime(form), form).date() == day.date()
                for form in ([value] if isinstance(value, str) else value.values())
            ):
                return value
        raise ValueError('write it with the year and the month, like "%d/%m/%Y" or "%m/%d/%y".')

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str) -> str:
        try:
            "".encode(codecs.lookup(value).name)
        except LookupError:
            raise ValueError("no such encoding. Try utf-8, utf-16 or cp1252.") from None
        return value

    @model_validator(mode="after")
    def _keys_of_the_role(self) -> PartySpec:
        of_the_guest = ["label", "weight", "positive_label", "offset", "join", "validate_from"]
        refused = {
            "guest": [],
            "host": of_the_guest,
            "coordinator": ["data", "validation", "predict", "normalize", "exclude", *of_the_guest],
        }
        for key in refused[self.role]:
            if getattr(self, key) is not None:
                raise ValueError(f"a {self.role} has no `{key}`. Remove it, or change the role.")
        for key in ("disclose", "accept_column_leakage"):
            if getattr(self, key) and self.role != "host":
                raise ValueError(f"only a host has `{key}`. Move it to the host, or remove it.")
        if self.serve_address is not None and self.role != "guest":
            raise ValueError("only the guest has `serve_address`. Move it there, or remove it.")
        if self.validate_from is not None and self.validation is not None:
            raise ValueError("`validation` and `validate_from` both say what validates. Keep one.")
        for key in TERMS:
            if getattr(self, key) is not None and self.role != "host":
                raise ValueError(f"only a host has `{key}`. Move it to the host, or remove it.")
        if self.monotone and self.role == "coordinator":
            raise ValueError("a coordinator has no columns. Move `monotone` to their owner.")
        return self


class Backend(Section):
    """The encryption scheme. `backend: paillier` is short for `backend: {name: paillier}`.

    Further keys are the backend's own options, as in `{name: paillier, key_bits: 2048}`.
    """

    model_config = ConfigDict(extra="allow")
    name: str = "elgamal"
    """A built-in backend or a plugin's. Some cannot train every protocol, and such a job is refused
    before any party starts.
    """
    max_bits: Annotated[int, Field(ge=2, le=64)] = 48
    """The size of the integers under encryption, which some backends limit further. It bounds the
    rows. At 48, trees take 2 billion rows and `vflwc` 130 million. `hetero_lr` with one host takes
    16 million, or 250,000 with weights in a regression or in fixed steps. On `bfv`, a batch takes
    16 million.
    """

    @property
    def options(self) -> dict[str, Any]:
        extra = self.model_extra or {}
        return {
            key: int(value) if re.fullmatch(r"\d{1,100}", str(value)) else value
            for key, value in extra.items()
        }


Fraction = Annotated[float, Field(ge=0, lt=1)]


class DatasetSpec(Section):
    """A ready-made data set, to try a protocol without files of your own.

    Its columns are dealt evenly to `guest`, `host1` and so on. `dataset: mnist` is short for
    `dataset: {name: mnist}`.
    """

    name: Literal["breast_cancer", "ionosphere", "mnist", "synthetic"]
    """`mnist` has all 70,000 images, as odd against even digits. It and `ionosphere` are read from
    `VFL_DATA_DIR` or the cache, or else downloaded.
    """
    hosts: Annotated[int, Field(ge=1, le=MAX_PARTIES - 2)] = 1
    """The number of hosts."""
    validation_fraction: Fraction | None = None
    """The share of the rows that validate, in place of the job's."""
    rows: Annotated[int, Field(ge=2, le=10_000_000)] | None = None
    """The number of rows to take or to make."""
    features: Annotated[int, Field(ge=2, le=20_000)] | None = None
    """The number of columns, for `synthetic` only. Times `rows`, it may be a billion at most."""

    @model_validator(mode="after")
    def _features_are_synthetic(self) -> DatasetSpec:
        if self.features and self.name != "synthetic":
            raise ValueError("only the data set synthetic takes `features`. Remove it.")
        if (self.rows or 0) * (self.features or 0) > _MOST_CELLS:
            raise ValueError(f"`rows` times `features` is over {_MOST_CELLS:,}. Lower one of them.")
        return self


class Network(Section):
    """Slows each link between two parties down, to see how a run would fare on a real network."""

    bandwidth: BitsPerSecond | None = None
    """With a unit, like `100Mbit`. By default there is no limit."""
    latency: Delay = 0.0
    """The delay in one direction, with a unit, like `20ms`."""


class Scorecard(Section):
    """The scale of the points. `scorecard: true` takes the defaults."""

    points: Annotated[float, Field(ge=-1e9, le=1e9)] = 600.0
    """The points of a row whose odds against the positive class are `odds`."""
    odds: Positive = 50.0
    """The odds that get `points`. 50 means 50 to 1 against the positive class."""
    pdo: Annotated[float, Field(gt=0, le=1e9)] = 20.0
    """The points that each doubling of those odds adds."""

    @model_validator(mode="before")
    @classmethod
    def _no_bare_number(cls, value: Any) -> Any:
        if isinstance(value, int | float | str):
            raise ValueError("write `true`, or a scale such as {points: 600, odds: 50, pdo: 20}.")
        return value


class Job(Section):
    """A job needs either `parties` or `dataset`. All its other keys are optional."""

    protocol: str = DEFAULT_PROTOCOL
    """How the model is trained. A stored model is scored by the protocol that trained it, whatever
    the job names.
    """
    backend: Annotated[Backend, BeforeValidator(by_name)] = Backend()
    """The encryption scheme."""
    engine: Annotated[EngineSpec, BeforeValidator(by_name)] = EngineSpec()
    """Where the parties do their heavy work."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """Fixes the validation split and the sampling. No secret comes from it."""
    parties: dict[str, PartySpec] = {}
    """One guest and 1 to 62 hosts, by name. A name has up to 63 letters, digits, `-` and `_`. With
    all parties on one machine, the coordinator of `hetero_lr` need not be listed.
    """
    dataset: Annotated[DatasetSpec | None, BeforeValidator(by_name)] = None
    """A public or synthetic data set, in place of `parties`."""
    validation_fraction: Fraction = 0.2
    """The share of the guest's rows that validate, if it has neither `validation` nor
    `validate_from`.
    """
    cv: Annotated[int, Field(ge=2, le=100)] | None = None
    """Also cross-validates, with this number of folds."""
    params: Params = Field(default={}, validate_default=True)
    """The settings of the model. A key of another protocol is refused."""
    accept_label_leakage: bool = False
    """Permits what shows hosts the guest's labels: for linear models, batches or classes of very
    few rows and `params.batch_size` with `cv`; for trees, `params.goss` with shown partitions, and
    for a guest that runs alone any `params.partitions: shown`.
    """
    coordinator: bool = True
    """With `false`, `hetero_lr` runs between the guest and one host, without a third party. The
    other protocols never have one.
    """
    scorecard: Annotated[Scorecard | None, BeforeValidator(true_for_defaults)] = None
    """Adds points to the scores of a `binary` model. Trees with `max_depth: 1` also give a table of
    points.
    """
    unmatched: Literal["none", "guest_only"] = "none"
    """With `guest_only`, a model on the guest's own columns scores the rows that a host lacks. Set
    it before training. Only the guest's job needs it.
    """
    network: Network = Network()
    """Slows the links down, like `{bandwidth: 100Mbit, latency: 20ms}`."""
    timeout: Seconds = 30.0
    """The silence after which a peer counts as dead. It may have a unit, like `2min`."""
    start_timeout: Seconds | None = None
    """How long a party that runs alone waits for its peers to start, and any party for a Dask
    worker. By default it is ten times `timeout`.
    """
    run: str = ""
    """A label of your choice that keeps runs apart. A party whose job has another one is turned
    away.
    """

    @field_validator("protocol")
    @classmethod
    def _known_protocol(cls, name: str, info: ValidationInfo) -> str:
        if name not in _protocols(info):
            raise ValueError(f"{name!r} is unknown. {suggest(name, _protocols(info))}")
        return name

    @field_validator("parties")
    @classmethod
    def _with_state(
        cls, parties: dict[str, PartySpec], info: ValidationInfo
    ) -> dict[str, PartySpec]:
        folder = _resolve(STATE_FOLDER, info)
        found = {}
        for name, party in parties.items():
            found[name] = party.model_copy(update={"state": party.state or folder / name})
            if party.state is None:
                # A host that stands by must name its own.
                found[name].model_fields_set.discard("state")
        return found

    @field_validator("params", mode="plain")
    @classmethod
    def _of_the_protocol(cls, value: Any, info: ValidationInfo) -> Params | None:
        if "protocol" not in info.data:
            # The job is refused for its protocol, so nothing can be said of these.
            return None
        chosen, protocols = info.data["protocol"], _protocols(info)
        own = _without_keys_of_others(value, chosen, protocols)
        return protocols[chosen].params.model_validate(own)

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Job:
        if bool(self.parties) == (self.dataset is not None):
            raise ValueError("give either `parties` or `dataset`.")
        if (leak := self.params.label_leak()) and not self.accept_label_leakage:
            raise ValueError(f"{leak} Remove it, or set `accept_label_leakage: true`.")
        if self.cv and (leak := self.params.leak_of_folds()) and not self.accept_label_leakage:
            raise ValueError(f"{leak} Remove one of them, or set `accept_label_leakage: true`.")
        self._check_objective()
        if self.scorecard and not self.params.objective_type.has_odds:
            raise ValueError(
                f"`scorecard` turns odds into points, and the objective {self.params.objective} "
                "has no odds. Remove `scorecard`, or train on a label with two classes."
            )
        for name, party in self.parties.items():
            if party.monotone and (reason := self.params.why_not_monotone()):
                raise ValueError(f"`parties.{name}.monotone` cannot hold: {reason}")
        if self.parties:
            self._check_parties()
        self._check_coordinator(_protocols(info))
        return self

    def _check_objective(self) -> None:
        has_offset = any(party.offset is not None for party in self.parties.values())
        if reason := self.params.why_not(has_offset):
            raise ValueError(reason)
        if has_offset and self.params.objective_type.has_output_per_class:
            raise ValueError(
                "an `offset` on the margins of all classes changes nothing. Remove it."
            )
        if self.params.scale_pos_weight != 1 and not self.params.objective_type.has_odds:
            raise ValueError(
                f"the objective {self.params.objective} has no positive class for "
                "`params.scale_pos_weight`. Remove it, or give the rows a `weight`."
            )
        if has_offset and self.scorecard:
            raise ValueError("a `scorecard` has no points for an `offset`. Remove one of them.")

    def _check_coordinator(self, protocols: Mapping[str, ProtocolKeys]) -> None:
        if self.named("coordinator") and not self.coordinator:
            name = self.named("coordinator")[0]
            raise ValueError(f"{name} is a coordinator, but `coordinator` is false. Remove one.")
        if len(self.named("coordinator")) > 1:
            raise ValueError("a job has at most one coordinator. Remove the others.")
        owners = [name for name, keys in protocols.items() if keys.has_coordinator]
        # Who sets the key and names no protocol expects one of the owners.
        is_meant = "coordinator" in self.model_fields_set and not self.names_protocol
        if self.protocol not in owners and (self.named("coordinator") or is_meant):
            raise ValueError(
                f"only {' or '.join(owners)} has a `coordinator`, and this job trains "
                f"{self.protocol}. Remove it, or write {choice_of(owners)}."
            )

    def _check_parties(self) -> None:
        for name in self.parties:
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}", name):
                raise ValueError(f"the party name {name!r} may hold only letters, digits, - and _.")
        if len({name.lower() for name in self.parties}) < len(self.parties):
            raise ValueError("two parties' names differ only in case. Rename one.")
        if len(self.named("guest")) != 1 or not 1 <= len(self.hosts) <= MAX_PARTIES - 2:
            raise ValueError(f"`parties` needs one guest, and from 1 to {MAX_PARTIES - 2} hosts.")
        guest = self.parties[self.guest]
        for host in self.hosts:
            if (
                self.parties[host].validation is not None
                and guest.data is not None
                and guest.validation is None
            ):
                raise ValueError(f"{host} has `validation`, so {self.guest} needs it too.")

    def named(self, role: Role) -> list[str]:
        return [name for name, party in self.parties.items() if party.role == role]

    @property
    def names_protocol(self) -> bool:
        return "protocol" in self.model_fields_set

    @property
    def guest(self) -> str:
        return self.named("guest")[0]

    @property
    def hosts(self) -> list[str]:
        return self.named("host")

    @property
    def patience(self) -> float:
        return self.start_timeout or 10 * self.timeout

    def state_of(self, name: str) -> Path:
        state = self.parties[name].state
        assert state is not None
        return state

    def engine_of(self, name: str) -> EngineSpec:
        """A coordinator has no rows, and keeps its key to its own process."""
        party = self.parties[name]
        return EngineSpec() if party.role == "coordinator" else party.engine or self.engine

    def with_parties(self, parties: dict[str, PartySpec]) -> Job:
        return self.model_copy(update={"parties": parties, "dataset": None})

    def with_insecure_clusters(self, insecure: bool) -> Job:
        """What --insecure means to every engine."""
        if not insecure:
            return self

        def admitted(owner: Job | PartySpec) -> dict[str, Any]:
            return {"engine": owner.engine and owner.engine.model_copy(update={"insecure": True})}

        parties = {
            name: party.model_copy(update=admitted(party)) for name, party in self.parties.items()
        }
        return self.model_copy(update=admitted(self) | {"parties": parties})

    def agreed(self) -> dict[str, Any]:
        """The keys that all parties must have alike, by their dotted names."""
        backend = {
            "name": self.backend.name,
            "max_bits": self.backend.max_bits,
            **self.backend.options,
        }
        backend.pop("table_bits", None)
        return {
            "protocol": self.protocol,
            "seed": self.seed,
            "accept_label_leakage": self.accept_label_leakage,
            "parties": [self.guest, *self.hosts],
            **{f"backend.{key}": value for key, value in backend.items()},
            **{f"params.{key}": value for key, value in self.params.agreed().items()},
            "cv": self.cv,
            "coordinator": self.coordinator,
        }
