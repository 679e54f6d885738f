"""Who dials whom, and how patiently."""

from dataclasses import dataclass, field

from vfl.job.schema import Job

# A party dials those of a higher rank. So hosts only dial, and a coordinator only listens.
_RANK = {"host": 0, "guest": 1, "coordinator": 2}


@dataclass(frozen=True)
class Endpoint:
    """One party's place among its peers."""

    name: str
    # The parties that dial this one, and those that it dials.
    callers: list[str]
    callees: list[str]
    # The names in peers' certificates, where they are not the parties' own.
    tls_names: dict[str, str] = field(default_factory=dict)
    # The URL of the HTTP CONNECT proxy that it dials through, which may hold a password.
    proxy: str | None = field(default=None, repr=False)
    run: str = ""
    # Seconds of silence after which a peer counts as dead, and how long one may take to start.
    timeout: float = 30.0
    patience: float = 300.0
    # Of a simulated link, in bits a second and in seconds.
    bandwidth: float | None = None
    latency: float = 0.0
    # Whether it is a host that takes one run after another.
    stands_by: bool = False

    def certified_name(self, peer: str) -> str:
        return self.tls_names.get(peer, peer)


def endpoint_of(job: Job, name: str) -> Endpoint:
    ranks = {peer: _RANK[party.role] for peer, party in job.parties.items()}
    return Endpoint(
        name,
        callers=[peer for peer, rank in ranks.items() if rank < ranks[name]],
        callees=[peer for peer, rank in ranks.items() if rank > ranks[name]],
        tls_names={peer: party.tls_name for peer, party in job.parties.items() if party.tls_name},
        proxy=job.parties[name].proxy,
        run=job.run,
        timeout=job.timeout,
        patience=job.patience,
        bandwidth=job.network.bandwidth,
        latency=job.network.latency,
    )
