"""The first frame of a link's or a line's stream, by which two parties recognise each other."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

from vfl.errors import InputError
from vfl.job.units import LEAST_SECONDS
from vfl.transport import frames
from vfl.transport.credentials import fingerprint_of
from vfl.transport.frames import Frame, Hex, MalformedError
from vfl.transport.topology import Endpoint
from vfl.version import VERSION

G = TypeVar("G", bound="Greeting")
# The keys of `agreed` that every release has in this place, so that any two can name each other.
VERSION_KEYS = _RELEASE, _WIRE = "release", "protocol version"
# A peer that names no release.
UNNAMED_RELEASE = "vfl 0.2.0 or earlier"
# Enough for every key of a job, and a limit to what a peer can have printed.
_MOST_LETTERS = 10_000
# A caller that stays silent must not hold a stream.
SECONDS_TO_GREET = 10.0
# A party that will not take part waits no longer than this for a peer to tell so.
SECONDS_TO_REFUSE = 10.0


def with_version(agreed: dict[str, Any]) -> dict[str, Any]:
    return {_RELEASE: VERSION, _WIRE: frames.PROTOCOL_VERSION, **agreed}


def _release_in(agreed: dict[str, Any], beside: dict[str, Any]) -> str:
    if (release := agreed.get(_RELEASE)) is None:
        return UNNAMED_RELEASE
    wire = f" with protocol version {agreed.get(_WIRE)}" if release == beside.get(_RELEASE) else ""
    return frames.printable(f"vfl {release}{wire}")[:80]


def _two_releases(name: str, own: dict[str, Any], peer: str, theirs: dict[str, Any]) -> str | None:
    if all(own.get(key) == theirs.get(key) for key in VERSION_KEYS):
        return None
    return (
        f"{peer} runs {_release_in(theirs, own)}, and {name} runs {_release_in(own, theirs)}. "
        "Install the same release at all parties"
    )


class Greeting(BaseModel):
    name: str
    to: str
    # The job's `run`.
    run: str
    # What must be the same at both, from `with_version`.
    agreed: dict[str, Any]

    def to_frame(self) -> bytes:
        return Frame.HELLO.wrap(frames.to_json(self.model_dump()))

    @classmethod
    def from_frame(cls: type[G], frame: bytes) -> G:
        content, reason = None, None
        with suppress(MalformedError, ValidationError):
            kind, body = frames.split(frame)
            if kind is Frame.HELLO:
                return cls.model_validate(content := frames.from_json(body))
        if isinstance(content, dict) and isinstance(agreed := content.get("agreed"), dict):
            reason = _two_releases("its peer", with_version({}), "it", agreed)
        raise MalformedError(
            reason or f"it is no vfl party, or runs {UNNAMED_RELEASE} against vfl {VERSION}"
        )

    def objection(self: G, theirs: G) -> str | None:
        """Why `theirs` is not the party that this greeting is for."""
        if (theirs.name, theirs.to) != (self.to, self.name):
            return "it looks for another party"
        if theirs.run != self.run:
            return "it belongs to another run, as its job has another `run`"
        return None

    def other_release(self, theirs: "Greeting") -> str | None:
        """A sentence without its full stop that names both, if they differ."""
        return _two_releases(self.name, self.agreed, self.to, theirs.agreed)

    def disagreement(self, theirs: "Greeting") -> InputError | None:
        if releases := self.other_release(theirs):
            return InputError(f"{releases}.", public=True)

        def spell(value: Any) -> str:
            return "not set" if value is None else frames.printable(repr(value))

        differences = [
            f"`{frames.printable(key)}`: {spell(mine)} against {spell(other)}"
            for key in self.agreed | theirs.agreed
            if (mine := self.agreed.get(key)) != (other := theirs.agreed.get(key))
        ]
        if not differences:
            return None
        them = "it" if len(differences) == 1 else "them"
        cure = f"Make {them} the same on both sides."
        listed = "; ".join(differences)[:_MOST_LETTERS]
        return InputError(f"{self.name} and {self.to} disagree on {listed}. {cure}", public=True)


_Run = Annotated[str, Field(max_length=200)]
# A guest has the model in use, the next one, and the last one while its requests end.
_MOST_WANTED = 3


def is_run(text: str) -> bool:
    """A host names folders after a run's id."""
    return re.fullmatch("[0-9a-f]{32}", text) is not None


class Proposal(BaseModel, frozen=True):
    """What the guest's command is about, beside the keys that are agreed."""

    run: _Run
    resumes: bool = False
    # The runs that trained the model which is to score, and the model of `--from`.
    model: _Run | None = None
    earlier: _Run | None = None

    @property
    def runs(self) -> dict[str, Any]:
        return self.model_dump(exclude={"resumes"}, exclude_none=True)

    @property
    def is_well_formed(self) -> bool:
        return all(map(is_run, self.runs.values()))


class Introduction(BaseModel, frozen=True):
    """What a party tells each peer of itself."""

    # The guest's own. A host that stands by repeats the one that it has taken up.
    proposal: Proposal | None = None
    # The hash of the line that opens the run's entry in its ledger.
    ledger: Hex | None = None
    # The SHA-256 of its certificate. gRPC shows that only to the party that listens.
    certificate: Hex | None = None
    # Whether it only comes to say why it refuses the proposal, so that no keys are compared.
    declines: bool = False


class LinkGreeting(Greeting):
    """With what a link needs to go on over a new stream."""

    # Random names for the two processes. The peer's is known once they met.
    session: str
    peer_session: str | None
    received: Annotated[int, Field(ge=0)]
    timeout: Annotated[float, Field(ge=LEAST_SECONDS)]
    introduction: Introduction = Introduction()
    # A host that stands by first asks for the guest's greeting, and joins nothing yet.
    only_asks: bool = False

    def objection(self, theirs: "LinkGreeting") -> str | None:
        if objection := super().objection(theirs):
            return objection
        proposals = {each.introduction.proposal for each in (self, theirs)} - {None}
        if theirs.peer_session not in (None, self.session) or len(proposals) > 1:
            return "it belongs to another run"
        if self.peer_session not in (None, theirs.session):
            return already_joined(self.to)
        return None


class LineGreeting(Greeting):
    """With what ties the two ends' ledgers together."""

    introduction: Introduction = Introduction()
    # The run that trained the model which the line is for.
    model: _Run | None = None
    # The listener's, to a caller that follows it: the models for which it wants lines.
    wanted: Annotated[list[_Run], Field(max_length=_MOST_WANTED)] = []
    # The `Introduction.ledger` of the listener, if the caller's entry is tied to that already.
    met: Hex | None = None
    # Why the caller will not take part.
    refusal: str | None = None


def already_joined(name: str) -> str:
    return f"another process has already joined as {name}"


def chain_of_caller(context: Any) -> bytes | None:
    chains: list[bytes] | None = context.auth_context().get("x509_pem_cert")
    return chains[0] if chains else None


def certificate_of_caller(context: Any) -> str | None:
    return None if (chain := chain_of_caller(context)) is None else fingerprint_of(chain)


class Admission:
    """Which callers a listening party takes."""

    def __init__(self, endpoint: Endpoint, has_tls: bool, warn: Callable[[str], None]) -> None:
        self._endpoint, self._has_tls, self._warn = endpoint, has_tls, warn
        self._refusals: set[str] = set()
        self.most_streams = 4 * len(endpoint.callers) + 16
        # For gRPC. Callers that say nothing must not use up the files that the process may open.
        self.options = [
            ("grpc.max_allowed_incoming_connections", 4 * self.most_streams),
            ("grpc.server_handshake_timeout_ms", round(1000 * SECONDS_TO_GREET)),
            ("grpc.max_connection_idle_ms", round(1000 * SECONDS_TO_GREET)),
        ]

    def require_known(self, theirs: Greeting, context: Any) -> None:
        """The caller must be a party that dials this one, and its certificate must say so."""
        if theirs.name not in self._endpoint.callers:
            raise MalformedError("this job has no such party")
        certified = self._endpoint.certified_name(theirs.name)
        names = {name.decode(errors="replace").lower() for name in context.peer_identities() or ()}
        if self._has_tls and certified.lower() not in names:
            raise MalformedError(f"its certificate is not for {certified}")

    def note_refusal(self, reason: str) -> None:
        """A caller may try again and again, so each reason is told once."""
        if reason not in self._refusals:
            self._refusals.add(reason)
            self._warn(f"Turned away a caller: {reason}.")
