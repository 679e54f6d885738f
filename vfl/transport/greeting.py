"""The first frame of a stream, by which two parties recognise each other."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from vfl.errors import InputError
from vfl.transport import frames
from vfl.transport.frames import Frame, MalformedError

VERSION_KEY = "protocol version"
# Enough for every key of a job, and a limit to what a peer can have printed.
_MOST_LETTERS = 10_000


class Greeting(BaseModel):
    name: str
    to: str
    # The job's `run`, and random names for the two processes. The peer's is known once they met.
    run: str
    session: str
    peer_session: str | None
    received: Annotated[int, Field(ge=0)]
    timeout: Annotated[float, Field(gt=0)]
    agreed: dict[str, Any]

    def to_frame(self) -> bytes:
        return Frame.HELLO.wrap(frames.to_json(self.model_dump()))

    @classmethod
    def from_frame(cls, frame: bytes) -> "Greeting":
        kind, body = frames.split(frame)
        try:
            if kind is Frame.HELLO:
                return cls.model_validate(frames.from_json(body))
        except ValidationError:
            pass
        raise MalformedError("it is no vfl party")

    def objection(self, theirs: "Greeting") -> str | None:
        """Why `theirs` is not the party that this greeting is for."""
        if (theirs.name, theirs.to) != (self.to, self.name):
            return "it looks for another party"
        if theirs.run != self.run or theirs.peer_session not in (None, self.session):
            return "it belongs to another run"
        if self.peer_session not in (None, theirs.session):
            return f"another process has already joined as {self.to}"
        return None

    def disagreement(self, theirs: "Greeting") -> InputError | None:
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
        if self.agreed.get(VERSION_KEY) != theirs.agreed.get(VERSION_KEY):
            cure += " For the protocol version, install the same release of vfl."
        listed = "; ".join(differences)[:_MOST_LETTERS]
        return InputError(f"{self.name} and {self.to} disagree on {listed}. {cure}", public=True)
