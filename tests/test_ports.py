import socket
import subprocess
import sys
from pathlib import Path

from tests.ports import free_port
from tests.running import ROOT


def test_no_other_process_and_no_connection_gets_a_port_that_a_test_was_given():
    own = {free_port() for _ in range(500)}
    program = "from tests.ports import free_port; print(*(free_port() for _ in range(2000)))"
    others = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT).split()
    assert len(own) == 500
    assert own.isdisjoint(map(int, others))
    assert max(own) < int(Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()[0])


def test_a_port_in_use_is_passed_over():
    with socket.create_server(("127.0.0.1", taken := free_port())):
        assert taken not in {free_port() for _ in range(2000)}
