"""Each party as a thread of this process, on loopback. It starts far sooner than processes do."""

import threading
from functools import partial
from pathlib import Path

from vfl.errors import RunError
from vfl.events import Emit, Event
from vfl.job.schema import Job
from vfl.launch.child import report_to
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

    def _emit(self, name: str, event: Event) -> None:
        self.events.put((name, event))

    def start(self) -> None:
        addresses = {}
        for name in self.job.parties:
            self._sessions[name] = session = self.session(name, partial(self._emit, name))
            if session.network.callers:
                addresses[name] = f"127.0.0.1:{session.network.listen('127.0.0.1:0')}"

        def run(name: str) -> None:
            report_to(
                partial(self._emit, name), lambda: self._sessions[name].run(addresses).as_json()
            )
            self._emit(name, {"exit": "ended."})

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
