"""What a line of the ledger holds. Each adds some facts to one entry, and an entry is one run."""

from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict

from vfl.storage import checksum

FORMAT = 1
Outcome: TypeAlias = Literal[
    "finished", "refused", "stopped by a peer", "failed", "killed", "running"
]
# By link, such as `telco->bank`, and by message.
Traffic: TypeAlias = dict[str, dict[str, int]]


class _Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)


class Pairing(_Stored):
    """What ties an entry to a peer's. A line's hash covers all the lines before it."""

    # The SHA-256 of its certificate. gRPC shows that only to the party that listens, so one that
    # dials has what its peer has stated within TLS.
    certificate: str | None = None
    # The hash of the line that opens the peer's entry, and a digest of that and of this party's.
    line: str | None = None
    digest: str | None = None
    # The same for the lines that both had reached when they parted.
    closing_line: str | None = None
    closing_digest: str | None = None


def digest_of(lines: dict[str, str]) -> str:
    """It takes the hash of a line of each of two parties, by name, and so is the same at both."""
    return checksum(lines)


class Screening(_Stored):
    # Hashes of the host's file: of its bytes, and of what it holds.
    file: list[str]
    # The same for all runs that get the same answers.
    question: str


class Facts(_Stored):
    command: str | None = None
    party: str | None = None
    guest: str | None = None
    run: str | None = None
    # The runs that trained the model which scores, and the model of `--from`.
    model: str | None = None
    earlier: str | None = None
    # The keys that all parties have alike.
    agreed: dict[str, Any] | None = None
    out: str | None = None
    peers: dict[str, Pairing] | None = None
    # The SHA-256 of each of its own files, by the job's key.
    files: dict[str, str] | None = None
    # The SHA-256 of the table that a host has sealed from them, and may hand out.
    table: str | None = None
    # The guest's ids, and the customers that all parties share.
    asked: int | None = None
    matched: int | None = None
    # What counts against `max_ids` and against `max_lookups`.
    ids: int | None = None
    lookups: int | None = None
    screening: Screening | None = None
    # The SHA-256 of each file under `told`.
    told: list[str] | None = None
    exposure: dict[str, float] | None = None
    bytes: Traffic | None = None
    outcome: Outcome | None = None
    # Only what the peers may hear of it, since the rest can quote a cell.
    reason: str | None = None

    @classmethod
    def of_exposure(cls, figures: dict[str, float | None]) -> "Facts":
        """Those that could be measured."""
        return cls(
            exposure={key: each for key, each in figures.items() if each is not None} or None
        )


class Line(Facts):
    format: int
    entry: int
    time: str
    # Peers get the hashes of some lines, and could else guess what those and the earlier ones hold.
    salt: str
    previous: str


class Entry(Facts):
    entry: int
    time: str
    last_time: str
    # The hash of the line that opens it.
    first_line: str | None = None


def merge(lines: list[Line]) -> Entry:
    """The entry that these lines make. No later line takes back what a closing digest covers."""
    facts: dict[str, Any] = {}
    is_closed = False
    for line in lines:
        new = line.model_dump(include=set(Facts.model_fields), exclude_none=True)
        for peer, pairing in new.pop("peers", {}).items():
            peers = facts.setdefault("peers", {})
            peers[peer] = pairing | peers.get(peer, {})
            is_closed |= "closing_digest" in pairing
        for name, figure in new.pop("exposure", {}).items():
            figures = facts.setdefault("exposure", {})
            figures[name] = max(figure, figures.get(name, figure))
        if "told" in new:
            facts["told"] = facts.get("told", []) + new.pop("told")
        # The last bytes are those of the parting, which the peer has counted too.
        facts |= {
            key: new[key] for key in new if not is_closed or key not in facts or key == "bytes"
        }
    return Entry(entry=lines[0].entry, time=lines[0].time, last_time=lines[-1].time, **facts)
