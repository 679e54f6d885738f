"""Each party in a container, on a private network with no route out."""

import json
import os
import signal
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import docker
from vfl.data.queries import with_saved_queries
from vfl.errors import InputError, RunError
from vfl.events import Show
from vfl.job.loading import dump_job
from vfl.job.schema import Job
from vfl.launch import image
from vfl.launch.confinement import Confinement, comes_to_thrash
from vfl.launch.outcomes import Exited, Failed, Finished, Update, read_update
from vfl.launch.runs import Launcher
from vfl.model import customers
from vfl.model.parts import find_part
from vfl.results import Report
from vfl.role.aliases import file_of
from vfl.run.task import Task
from vfl.storage import atomic
from vfl.transport.certificates import issue
from vfl.transport.credentials import Credentials

_DOCKER_ERRORS = (docker.errors.DockerException, OSError)


@contextmanager
def _doing(what: str) -> Iterator[None]:
    try:
        yield
    except _DOCKER_ERRORS as error:
        raise RunError(f"Docker could not {what}: {getattr(error, 'explanation', error)}") from None


@contextmanager
def _undisturbed() -> Iterator[None]:
    """A second Ctrl-C must not cut the cleaning short."""
    on_main = threading.current_thread() is threading.main_thread()
    before = signal.signal(signal.SIGINT, signal.SIG_IGN) if on_main else None
    try:
        yield
    finally:
        if on_main:
            signal.signal(signal.SIGINT, before)


def _write(path: Path, content: bytes) -> None:
    with atomic(path) as file:
        file.write(content)


class Containers(Launcher):
    def __init__(self, job: Job, task: Task, scratch: Path) -> None:
        super().__init__(job, task, scratch)
        self._client = image.connect()
        self._name, self._labels = f"vfl-{job.run[:8]}", {"vfl.run": job.run}
        self._containers: dict[str, Any] = {}
        self._with_a_card: set[str] = set()
        self._thrashing: set[str] = set()
        self._progress = {name: threading.Event() for name in job.parties}
        self._hostnames = {name: f"party-{number}" for number, name in enumerate(job.parties)}

    def prepare(self, show: Show) -> None:
        data = {name: self._data_files(name) for name in self.job.parties}
        engines = [self.job.engine_of(name) for name in self.job.parties]
        if any(engine.address for engine in engines):
            raise InputError(
                "A simulated party cannot reach the cluster at `engine.address`. Give "
                "`engine.workers` instead, which starts them in its container."
            )
        needed = {
            "baselines": self.job.backend.name in ("phe", "elgamal-bsgs"),
            "dask": any(engine.workers for engine in engines),
        }
        extras = " ".join(name for name, is_needed in needed.items() if is_needed)
        with _doing("build the image"):
            tag = image.obtain_image(
                self._client, extras, lambda text: show("docker", {"note": text})
            )
        with _doing("describe itself"):
            confinement = Confinement(
                self._client.info().get("SecurityOptions") or [], self.scratch
            )
        with _doing("make the network"):
            self._client.networks.create(self._name, internal=True, labels=self._labels)
        for name, credentials in issue(list(self.job.parties)).items():
            with _doing(f"make the container of {name}"):
                container = self._create(name, tag, data[name], confinement, show)
                self._containers[name] = container
                files = self._own_files(name, credentials, data[name])
                container.put_archive("/work", image.pack(files, 0o600, confinement.user))

    def _data_files(self, name: str) -> dict[str, Path]:
        """By job key, the party's own data and no other. A container reaches no database."""
        files, keys = {}, ("data", "validation", "exclude")
        spec = with_saved_queries(name, self.job.parties[name], keys, self.scratch)
        for key in keys:
            if (path := getattr(spec, key)) is None:
                continue
            if not path.exists():
                raise InputError(
                    f"{name}: {path} does not exist. Paths are relative to the job file."
                )
            files[key] = path
        return files

    def _create(
        self, name: str, tag: str, data: dict[str, Path], confinement: Confinement, show: Show
    ) -> Any:
        """Through the low-level client, since the other drops the daemon's warnings."""
        spec, api = self.job.parties[name], self._client.api
        memory = spec.memory and int(spec.memory)
        host_config = api.create_host_config(
            **confinement.mounts({f"/data/{key}": path for key, path in data.items()}),
            group_add=confinement.other_groups,
            network_mode=self._name,
            read_only=True,
            tmpfs={"/tmp": ""},
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            nano_cpus=spec.cpus and int(spec.cpus * 1e9),
            mem_limit=memory,
            memswap_limit=memory,
        )
        command = ["party", "job.yaml", "--name", name, "--out", "out", "--events", "--allow-plain"]
        command += ["--accept-changes"] if self.task.accept_changes else []
        created = api.create_container(
            tag,
            command + ([] if self.task.earlier is None else ["--from", "."]),
            name=f"{self._name}-{name}",
            labels=self._labels,
            user=f"{confinement.user}:{confinement.group}",
            environment={
                key: os.environ[key]
                for key in ("FASTAHE_KERNEL", "FASTAHE_THREADS", "FASTAHE_TABLE_BITS", "VFL_DEBUG")
                if key in os.environ
            },
            host_config=host_config,
            networking_config=api.create_networking_config(
                {self._name: api.create_endpoint_config(aliases=[self._hostnames[name]])}
            ),
        )
        for text in created.get("Warnings") or ():
            show(name, {"warning": f"Docker says: {text}"})
        return self._client.containers.get(created["Id"])

    def _own_files(
        self, name: str, credentials: Credentials, data: dict[str, Path]
    ) -> dict[str, bytes]:
        """The job as this party would have it, with nothing of the others' but role and address."""
        job = dump_job(self.job)
        own = job["parties"][name] | {key: f"/data/{key}/{path.name}" for key, path in data.items()}
        own |= {
            "listen": "0.0.0.0:7000",
            "predict": None,
            "state": ".",
            "tls_name": None,
            "tls": {key: f"{key}.pem" for key in ("ca", "cert", "key")},
        }
        if workers := self.job.engine_of(name).workers:
            own["engine"] = {"name": "dask", "workers": workers, "spool": "/work"}
        job["parties"] = {
            party: (own if party == name else {"role": spec.role})
            | {"address": f"{self._hostnames[party]}:7000"}
            for party, spec in self.job.parties.items()
        }
        files = dict(zip(("ca.pem", "cert.pem", "key.pem"), credentials, strict=True))
        if self.task.earlier is not None and self.job.parties[name].role != "coordinator":
            part = find_part(self.task.earlier, name)
            files["model.json"] = part.read_bytes()
            if (known := part.with_name(customers.FILE)).exists():
                files[known.name] = known.read_bytes()
        if name in self.job.hosts and (aliases := file_of(self.job.parties[name])).exists():
            files[aliases.name] = aliases.read_bytes()
        return files | {"job.yaml": json.dumps(job, ensure_ascii=False).encode()}

    def start(self) -> None:
        for name, container in self._containers.items():
            with _doing(f"start the container of {name}"):
                output = container.attach(stream=True, logs=True, demux=True)
                container.start()
            threading.Thread(target=self._follow, args=(name, output), daemon=True).start()
            if self.job.parties[name].memory:
                threading.Thread(target=self._kill_if_thrashing, args=(name,), daemon=True).start()

    def _kill_if_thrashing(self, name: str) -> None:
        container = self._containers[name]
        with suppress(*_DOCKER_ERRORS):
            if comes_to_thrash(container.stats(decode=True), self._progress[name]):
                self._thrashing.add(name)
                container.kill()

    def _follow(self, name: str, output: Any) -> None:
        log, pending = deque[str](maxlen=10), b""

        def with_log(text: str) -> str:
            return "\n  ".join([f"{text}\nIts last log lines:", *(log or ["(none)"])])

        def put(update: Update) -> None:
            if isinstance(update, Failed):
                update = replace(update, error=with_log(update.error))
            elif isinstance(update, Exited):
                update = Exited(with_log(update.how))
            elif isinstance(update, dict):
                log.append(", ".join(f"{key}: {str(each)[:200]}" for key, each in update.items()))
            self.put(name, update)

        with suppress(*_DOCKER_ERRORS, ValueError):
            for events, text in output:
                *lines, pending = (pending + (events or b"")).split(b"\n")
                for line in lines:
                    put(read_update(line))
                if text and text.strip():
                    put({"note": text.decode(errors="replace").rstrip()})
        put(self._exit_of(name))

    def _exit_of(self, name: str) -> Exited:
        try:
            status = self._containers[name].wait()["StatusCode"]
            self._containers[name].reload()
        except _DOCKER_ERRORS:
            return Exited("lost its container, which was removed or whose Docker daemon stopped.")
        if name in self._thrashing or self._containers[name].attrs["State"]["OOMKilled"]:
            return Exited(f"ran out of memory. Raise `parties.{name}.memory`.")
        return Exited.with_status(128 - status if status > 128 else status)

    def handle(self, name: str, update: Update) -> None:
        self._progress[name].set()
        if not isinstance(update, Finished):
            return
        card = Report.model_validate(update.result).scorecard
        if card is not None and (card.bands is not None or card.ranges is not None):
            self._with_a_card.add(name)

    def collect(self) -> None:
        """Written from here, the files belong to the calling user."""
        for name in (self.job.guest, *self.job.hosts):
            for path, content in self._fetch(name, f"/work/out/{name}"):
                if len(path.parts) == 2:
                    _write(self.task.out / name / path.name, content)
            if name in self._with_a_card and name != self.job.guest:
                aliases = file_of(self.job.parties[name])
                [(_, content)] = self._fetch(name, f"/work/{aliases.name}")
                _write(aliases, content)

    def _fetch(self, name: str, place: str) -> list[tuple[PurePosixPath, bytes]]:
        """A file, or those in a folder, with their paths from its parent."""
        with _doing(f"copy the results of {name}"):
            chunks, _ = self._containers[name].get_archive(place)
            return [(PurePosixPath(path), content) for path, content in image.unpack(chunks)]

    def stop(self) -> None:
        # By label, which also finds what was being made when the run was interrupted.
        ours = {"label": f"vfl.run={self.job.run}"}
        with _undisturbed(), _doing("clean up"):
            for container in self._client.api.containers(all=True, filters=ours):
                with suppress(docker.errors.APIError):
                    self._client.api.remove_container(container["Id"], v=True, force=True)
            for network in self._client.networks.list(filters=ours):
                network.remove()
