import json

import pytest

from tests.running import command, start
from vfl.bench.comparison import OPERATIONS, notes_on
from vfl.bench.libraries import LIBRARIES


def bench(*arguments):
    return json.loads(start("bench", "--json", *arguments).communicate()[0])


def test_tables_are_built_listed_and_removed(tmp_path):
    def table(*arguments, **keys):
        return command("table", *arguments, FASTAHE_CACHE=str(tmp_path), **keys)

    table("build", 12)
    assert "sound" in table("list")
    table("remove", 12)
    assert list(tmp_path.glob("*.table")) == []
    assert "no table of 12 bits" in table("remove", 12, status=2)


def test_each_missing_library_comes_with_its_own_way_to_install_it():
    of_extra, of_plugin = notes_on(["coincurve", "bgv", "tfhe"])
    assert of_extra.startswith("Not installed: coincurve. Run pip install '.[bench]'")
    assert of_plugin.startswith("Not installed: bgv, tfhe. On Python 3.10")
    assert notes_on([]) == []


@pytest.mark.full
def test_bench_times_and_checks_every_operation():
    result = bench("--only=elgamal", "--only=fate-utils 3072", "--seconds", 0)
    assert tuple(result["microseconds"]["elgamal"]) == OPERATIONS
    assert (
        result["elgamal_against_fastest_peer"].keys()
        == result["microseconds"]["fate-utils 3072"].keys()
    )


@pytest.mark.long
def test_bench_runs_each_kind_of_peer():
    result = bench(
        "--seconds",
        0,
        *(f"--only={name}" for name in ("elgamal", "sf-heu OU 2048", "fate-utils 3072")),
    )
    assert (result["missing"], tuple(result["elgamal_against_fastest_peer"])) == ([], OPERATIONS)
    assert set(result["microseconds"]) <= set(LIBRARIES)
