"""The units in examples/systemd. Their command lines run here without systemd or its sandbox."""

import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack, closing
from string import Template

import pytest

from tests.certificates import Authority
from tests.jobs import consenting, with_keys, write_job
from tests.markdown import blocks
from tests.ports import free_port
from tests.running import ROOT, VFL, wait_until
from tests.serving import TOKEN, Client
from vfl import InputError

UNITS = ROOT / "examples/systemd"
SERVE, HOST = UNITS / "vfl-serve@.service", UNITS / "vfl-host@.service"


def complaints(*units):
    """The tool ends with the status 0 after most of them."""
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    done = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    return done.stdout + done.stderr or done.returncode


@pytest.mark.full
def test_systemd_has_no_complaint():
    assert not complaints(*UNITS.iterdir())


@pytest.mark.full
@pytest.mark.parametrize(
    ("right", "wrong"),
    [("ProtectHome", "ProtectHouse"), ("=mixed", "=gentle"), ("/usr/bin/env", "/no/such/env")],
)
def test_it_would_complain_of_a_broken_unit(tmp_path, right, wrong):
    (unit := tmp_path / SERVE.name).write_text(SERVE.read_text().replace(right, wrong))
    assert wrong.lstrip("=") in complaints(unit)


def test_both_units_have_the_same_sandbox():
    assert len({unit.read_text().split("\nUser=")[1] for unit in (SERVE, HOST)}) == 1


class Unit:
    """Reads the settings that make its command lines, with all folders under `root`."""

    def __init__(self, instance, root):
        kind, party = instance.split("@")
        text = (UNITS / f"{kind}@.service").read_text().replace("\\\n", " ")
        folders = {"%E": "etc", "%S": "var/lib", "%C": "var/cache", "/opt": "opt"}
        for short, folder in folders.items():
            text = text.replace(short, str(root / folder))
        settings = re.findall(r"^(\w+)=(.*)", text.replace("%i", party), re.MULTILINE)
        self.settings = dict(settings)
        pairs = [
            each for key, value in settings if key == "Environment" for each in shlex.split(value)
        ]
        with open(self.settings["EnvironmentFile"]) as file:
            self.environment = dict(each.split("=", 1) for each in [*pairs, *file.read().split()])
        self.log = root / f"{instance}.log"
        with self.log.open("a") as log:
            self.process = self.run("ExecStart", stdout=log, stderr=log)
        self.environment["MAINPID"] = str(self.process.pid)

    def run(self, setting, **keys):
        words = []
        for word in shlex.split(self.settings[setting]):
            value = Template(word).substitute(self.environment)
            words += value.split() if re.fullmatch(r"\$\w+", word) else [value]
        folder = self.settings["WorkingDirectory"]
        return subprocess.Popen(words, env=self.environment, cwd=folder, **keys)

    def close(self):
        self.process.terminate()
        try:
            self.process.wait(int(self.settings["TimeoutStopSec"]))
        finally:
            self.process.kill()
            print(self.log.read_text())


def install(root, job):
    """The guide's numbered steps."""
    (program := root / "opt/vfl/bin/vfl").parent.mkdir(parents=True)
    program.write_text(
        f'#!/bin/sh\nPYTHONPATH={shlex.quote(str(ROOT))} exec {shlex.join(VFL)} "$@"\n'
    )
    program.chmod(0o755)
    states = {name: root / "var/lib/vfl" / name / "state" for name in job["parties"]}
    job = with_keys(job, **{name: {"state": str(state)} for name, state in states.items()})
    places = {key: f"127.0.0.1:{free_port()}" for key in ("address", "serve_address")}
    job = with_keys(Authority(root).certify(consenting(job)), bank=places)
    for name, state in states.items():
        state.parent.mkdir(parents=True)
        (folder := root / "etc/vfl" / name).mkdir(parents=True)
        write_job(job, folder)
    port = free_port()
    (root / "etc/vfl/host1/environment").write_text("VFL_OPTIONS=--allow-plain\n")
    variables = f"VFL_API_TOKEN={TOKEN}\nVFL_HTTP=127.0.0.1:{port}\n"
    (root / "etc/vfl/bank/environment").write_text(variables)
    return Client(port)


@pytest.mark.full
def test_their_command_lines_serve_reload_and_stop(tmp_path, trees, stacked):
    client, units, own = install(tmp_path, trees.job), {}, tmp_path / "var/lib/vfl"
    for version, trained in (("v1", trees), ("v2", stacked)):
        shutil.copytree(trained.model / "bank", own / "bank" / version / "bank")
        shutil.copytree(trained.model / "host1", own / "host1/runs" / trained.id / "host1")

    def follow(lines):
        for line in lines.replace("telco", "host1").replace("/var/lib/vfl", str(own)).splitlines():
            match line.split():
                case ["systemctl", "enable", "--now", name]:
                    units[name] = stack.enter_context(closing(Unit(name, tmp_path)))
                case ["systemctl", "reload", name]:
                    assert units[name].run("ExecReload").wait() == 0
                case words:
                    subprocess.run(words, check=True)

    def serves(trained):
        assert all(unit.process.poll() is None for unit in units.values())
        return client.readiness() == "ready" and client.model_id() == trained.id

    with ExitStack() as stack:
        start, change = blocks(ROOT / "docs/serving.md", "sh", "Under systemd")
        for lines, trained in ((start, trees), (change, stacked)):
            follow(lines)
            wait_until(lambda now=trained: serves(now))
            assert client.score(trees.rows) == trained.expected
    assert [unit.process.returncode for unit in units.values()] == [0, 0]
    statuses = {unit.settings["RestartPreventExitStatus"] for unit in units.values()}
    assert statuses == {str(InputError.exit_status)}
