"""Each party as a thread of this process, on loopback. It starts far sooner than processes do."""

import threading
from functools import partial
from pathlib import Path

from vfl.errors import RunError
from vfl.events import Emit
from vfl.job.schema import Job
from vfl.launch.outcomes import Exited, send_outcome
from vfl.launch.runs import Launcher
from vfl.run.session import Session
from vfl.run.task import Task


class Threads(Launcher):
    def __init__(self, job: Job, task: Task, scratch: Path) -> None:
        super().__init__(job, task, scratch)
        self._sessions: dict[str, Session] = {}
        self._threads: list[threading.Thread] = []

    def session(self, name: str, emit: Emit) -> Session:
        return Session(self.job, name, self.task, emit)

    def start(self) -> None:
        addresses = {}
        for name in self.job.parties:
            self._sessions[name] = session = self.session(name, partial(self.put, name))
            if session.network.callers:
                addresses[name] = f"127.0.0.1:{session.network.listen('127.0.0.1:0')}"

        def run(name: str) -> None:
            session = self._sessions[name]
            send_outcome(partial(self.put, name), lambda: session.run(addresses).as_json())
            self.put(name, Exited("ended."))

        self._threads = [
            threading.Thread(target=run, args=(name,), daemon=True) for name in self._sessions
        ]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        for session in self._sessions.values():
            session.network.board.fail(RunError("The run is over."))
        for thread in self._threads:
            thread.join()
        for session in self._sessions.values():
            session.wait_for_work()
