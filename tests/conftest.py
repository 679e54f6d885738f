import os
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

# Several workers each run several parties, and all would else start a thread for every core.
# The numeric libraries read these as they load.
for library in ("FASTAHE_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(library, "1")

import fastahe  # noqa: E402
from fastahe._native import Runtime  # noqa: E402

pytest.register_assert_rewrite("fastahe.conformance")
os.environ.setdefault("FASTAHE_CACHE", str(Path(__file__).parents[1] / ".pytest_cache" / "tables"))
os.environ["XDG_STATE_HOME"] = str(Path(__file__).parents[1] / ".pytest_cache" / "state")
SECONDS_FOR_A_TEST = {"quick": 180, "full": 600, "long": 3600}


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="A skipped test fails.")
    parser.addoption("--record", action="store_true", help="Ratios become the new baselines.")


def pytest_collection_modifyitems(items):
    for item in items:
        kind = next((name for name in ("long", "full") if item.get_closest_marker(name)), "quick")
        item.add_marker(pytest.mark.timeout(SECONDS_FOR_A_TEST[kind]))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


@pytest.fixture(params=Runtime.kernels())
def kernel(request, monkeypatch):
    """Each kernel that this CPU has."""
    monkeypatch.setenv("FASTAHE_KERNEL", request.param)
    return request.param


@pytest.fixture(scope="session")
def data_dir():
    if not os.environ.get("VFL_DATA_DIR"):
        pytest.skip("VFL_DATA_DIR must name the folder with the public data")
    return Path(os.environ["VFL_DATA_DIR"]).resolve()


@pytest.fixture
def folder(tmp_path):
    """Makes a new folder on each call."""
    return lambda: Path(tempfile.mkdtemp(dir=tmp_path))


@pytest.fixture
def secret_keys(monkeypatch):
    """Every secret key that this process makes, in order."""
    made, construct = [], fastahe.SecretKey.__init__

    def watched(self, *arguments, **keys):
        construct(self, *arguments, **keys)
        made.append(self)

    monkeypatch.setattr(fastahe.SecretKey, "__init__", watched)
    return made


@pytest.fixture
def services(folder):
    """Makes services of a job and a model, and stops them. None of their parties runs yet."""
    from tests.serving import ByCommand, InProcess

    with ExitStack() as stack:
        monkeypatch = stack.enter_context(pytest.MonkeyPatch.context())

        def make(job, model, by_command=False):
            if by_command:
                return stack.enter_context(closing(ByCommand(job, model, folder())))
            return stack.enter_context(closing(InProcess(job, model, folder(), monkeypatch)))

        yield make


@pytest.fixture
def alone(tmp_path):
    """Runs each party of a job alone. All runs of one test share their ledgers."""
    from tests.apart import Apart

    return Apart(tmp_path)
