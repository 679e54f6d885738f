"""16 clients for five minutes, while the host is killed ten times and its file is replaced."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.jobs import customers, with_keys
from tests.running import run, wait_until
from tests.serving import Client, applicants, as_replies, host_frame, replace_file, small_job

CLIENTS, KILLS, SECONDS = 16, 10, 300


def resident(process):
    with open(f"/proc/{process.pid}/statm") as file:
        return int(file.read().split()[1]) * 4096 / 2**20


@pytest.mark.long
def test_no_wrong_score_no_hang_and_no_growth(folder, services):
    keys = {"params": {"n_estimators": 100}, "unmatched": "guest_only"}
    job = small_job("vf2boost", 1, customers(20_000, 20), **keys)
    model, rows, frame = run(job, folder()).out, applicants(job), host_frame(job)

    def predicted(data):
        changed = with_keys(job, host1={"data": data})
        return as_replies(run(changed, folder(), model=model).scores)

    # The file goes back and forth, and the last of these has none of the applicants.
    files = [frame, frame.assign(id=frame.id.to_numpy()[::-1]), frame.assign(id="x" + frame.id)]
    *by_file, alone = map(predicted, files)
    terms = {"max_lookups": 10**9, "max_exposure": 1}
    service = services(with_keys(job, host1=terms), model, by_command=True).start_all()
    stop, allowed = threading.Event(), {"files": by_file[:1]}

    def client(number):
        own, random, seen, longest = (
            Client(service.port),
            np.random.default_rng(number),
            Counter(),
            0,
        )
        while not stop.is_set():
            some = random.integers(len(rows), size=random.choice([1, 1, 1, 50])).tolist()
            before, started = allowed["files"], time.perf_counter()
            status, reply = own.post({"rows": [rows[at] for at in some]})
            longest = max(longest, time.perf_counter() - started)
            sources = [alone] if "warnings" in reply else [*before, *allowed["files"]]
            assert status == 200
            assert reply["rows"] in ([each[at] for at in some] for each in sources)
            seen["without the host" if "warnings" in reply else "with the host"] += 1
        return seen, longest

    memory, returns, started = [], [], time.monotonic()
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(client, number) for number in range(CLIENTS)]
        try:
            for kill in range(1, KILLS + 1):
                service.kill("host1")
                killed = time.monotonic()
                service.wait_until("guest_only").start("host1").wait_until("ready")
                returns.append(time.monotonic() - killed)
                if kill % 2:
                    allowed["files"], now = by_file, (kill + 1) // 2 % 2
                    replace_file(service.file_of("host1"), files[now])
                    wait_until(lambda now=now: service.client.score(rows[:50]) == by_file[now][:50])
                    allowed["files"] = [by_file[now]]
                time.sleep(max(0, started + kill * SECONDS / KILLS - time.monotonic()))
                memory.append([round(resident(service.running[name])) for name in service.names])
        finally:
            stop.set()
        counts, longest = zip(*(each.result(timeout=60) for each in clients), strict=True)
    print(f"\nRequests: {dict(sum(counts, Counter()))}, the longest of {max(longest):.2f} s")
    print(f"Back after {min(returns):.1f} to {max(returns):.1f} s. MiB, guest and host: {memory}")
    assert service.log().count("Sealed") == 1 + KILLS // 2
    assert (np.max(memory[-3:], axis=0) <= 1.05 * np.max(memory[1:4], axis=0)).all()
