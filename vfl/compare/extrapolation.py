"""The time and bytes of a slow backend, from a rehearsal of the whole job."""

import json
from collections import defaultdict, deque

from vfl.job.schema import Backend, EngineSpec, Job, Network
from vfl.results import Report

RULE = (
    "The whole job runs on plain integers. Each kind of encrypted operation is timed on a sample "
    "with the real backend, and charged by the element. The time is the longest chain of charges "
    "through the parties' messages, plus the link's delays. The bytes follow from the "
    "ciphertext sizes."
)


def rehearsal_of(job: Job) -> Job:
    """On one thread for each party and on the local engine, which is what the charges measure."""
    real = job.backend
    backend = Backend.model_validate(
        {
            "name": "rehearsal",
            "max_bits": real.max_bits,
            "of": real.name,
            "options": json.dumps(real.options),
        }
    )
    parties = {name: each.model_copy(update={"engine": None}) for name, each in job.parties.items()}
    plain = {"network": Network(), "engine": EngineSpec(), "parties": parties}
    return job.model_copy(update={"backend": backend, **plain})


def extrapolate(job: Job, rehearsal: Report) -> tuple[float, int]:
    """Seconds and bytes of the training rounds. Each party's trace has its own clock."""
    traces = {name: deque(party.trace or ()) for name, party in rehearsal.parties.items()}
    size = rehearsal.bytes.train + sum(extra for trace in traces.values() for _, _, extra in trace)
    rate = (job.network.bandwidth or float("inf")) / 8
    clocks = dict.fromkeys(traces, 0.0)
    in_flight: dict[str, deque[float]] = defaultdict(deque)
    for _ in range(sum(map(len, traces.values()))):
        # Some party can always go on, since the rehearsal did.
        name = next(
            name
            for name, trace in traces.items()
            if trace and (not trace[0][0].endswith(f"->{name}") or in_flight[trace[0][0]])
        )
        link, seconds, _ = traces[name].popleft()
        if link.endswith(f"->{name}"):
            clocks[name] = max(clocks[name] + seconds, in_flight[link].popleft())
        else:
            clocks[name] += seconds
            in_flight[link].append(clocks[name] + job.network.latency)
    return max(clocks.values()) + size / rate, size
