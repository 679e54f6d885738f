"""A party among its peers for one run, with its entry in the ledger if it runs alone."""

from contextlib import suppress
from typing import Any, NoReturn

from vfl.errors import Error, PeerError
from vfl.events import Log
from vfl.job.schema import Job
from vfl.ledger.lines import Facts, Pairing
from vfl.ledger.recording import Recording
from vfl.role.peer import Peer
from vfl.run.messages import LEDGER_LINE
from vfl.transport.credentials import Credentials
from vfl.transport.greeting import Introduction, Proposal
from vfl.transport.meter import Meter
from vfl.transport.network import Network
from vfl.transport.topology import Endpoint


class Meeting:
    def __init__(
        self,
        job: Job,
        endpoint: Endpoint,
        agreed: dict[str, Any] | None,
        tls: Credentials | None,
        log: Log,
        proposal: Proposal | None,
        facts: Facts | None,
    ) -> None:
        """The guest makes the `proposal`, and a host that stands by has taken it up.

        Without `agreed`, it only comes to refuse. With `facts`, it opens an entry before any peer
        can reach it.
        """
        self._job, self._name, self._log, self._proposal = job, endpoint.name, log, proposal
        self.recording: Recording | None = None
        # Why it cannot take part.
        self.obstacle: Error | None = None
        self.network = Network(endpoint, agreed or {}, tls, log.warn)
        if facts is not None:
            known = {"party": self._name, "guest": job.guest}
            known |= proposal.runs if proposal else {}
            try:
                self.recording = Recording(job.state_of(self._name), facts.model_copy(update=known))
            except Error as error:
                self.obstacle = error
        line = None if self.recording is None else self.recording.first_line
        self.network.introduction = Introduction(
            proposal=proposal, ledger=line, declines=agreed is None
        )

    @property
    def proposal(self) -> Proposal | None:
        """The guest's, once it is known."""
        met = self.network.met.get(self._job.guest)
        return self._proposal or (met.proposal if met else None)

    def _note_peers(self) -> None:
        if self.recording is not None:
            peers = {
                name: Pairing(certificate=each.certificate, line=each.ledger)
                for name, each in dict(self.network.met).items()
            }
            self.recording.meet(Facts(**self.proposal.runs if self.proposal else {}), peers)

    def connect(self, addresses: dict[str, str], meter: Meter) -> dict[str, Peer]:
        with meter.waiting():
            self.network.connect(addresses)
        self._note_peers()
        if self.proposal is None or not self.proposal.is_well_formed:
            raise PeerError(f"{self._job.guest} names its run in a wrong form.")
        account = None if self.recording is None else self.recording.count
        return {
            name: Peer(link, self._job.parties[name].role, self._name, meter, account)
            for name, link in self.network.links.items()
        }

    def part(self, peers: dict[str, Peer], meter: Meter, facts: Facts) -> None:
        """The peers hear of no later failure. Their ledgers then vouch for these `facts` too."""
        if (recording := self.recording) is not None:
            recording.add(facts.model_copy(update={"bytes": recording.traffic}))
            witnesses = [peer for name, peer in peers.items() if self.network.met[name].ledger]
            for peer in witnesses:
                peer.send(LEDGER_LINE, recording.last_line)
            recording.part({peer.name: peer.receive(LEDGER_LINE) for peer in witnesses})
        with meter.waiting():
            self.network.finish()

    def refuse(self, addresses: dict[str, str], refusal: Error) -> NoReturn:
        """In place of `connect`."""
        self._log.note(f"It cannot take part, and tries to tell its peers why: {refusal}")
        try:
            self.network.refuse(addresses, refusal)
        finally:
            self.note_failure(refusal)

    def note_failure(self, error: Error) -> None:
        """A ledger that cannot be written must not hide the first cause."""
        if self.recording is not None:
            with suppress(Error):
                self._note_peers()
            with suppress(Error):
                self.recording.end(error)
