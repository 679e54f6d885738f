import pytest
from pydantic import TypeAdapter, ValidationError

from vfl.job.loading import dump_job
from vfl.job.units import BitsPerSecond, Bytes, Delay, Seconds
from vfl.run.loading import load_job


@pytest.mark.parametrize(
    ("unit", "written", "value"),
    [
        (Bytes, "4GiB", 4 * 2**30),
        (Bytes, " 4 gib ", 4 * 2**30),
        (Bytes, "4Gi", 4 * 2**30),
        (Bytes, "2g", 2 * 2**30),
        (Bytes, "2.G", 2 * 2**30),
        (Bytes, "512m", 512 * 2**20),
        (Bytes, "1.5t", 1.5 * 2**40),
        (Bytes, "8192.0k", 2**23),
        (Bytes, "1e+3m", 1000 * 2**20),
        (Bytes, "2GB", 2 * 10**9),
        (Bytes, "500mb", 5 * 10**8),
        (BitsPerSecond, "100Mbit", 1e8),
        (BitsPerSecond, "1 Mbps", 1e6),
        (BitsPerSecond, "1MB/s", 8e6),
        (Delay, "20ms", 0.02),
        (Delay, 0, 0),
        (Seconds, "2min", 120),
        (Seconds, 30, 30),
    ],
)
def test_a_quantity_has_its_value(unit, written, value):
    assert TypeAdapter(unit).validate_python(written) == value


@pytest.mark.parametrize(
    "written", [4, 4 * 2**30, "4294967296", "4Gbit", "4GiB 512MiB", "1,5GiB", "-2g", "1e999g", True]
)
def test_a_size_without_one_known_unit_is_refused(written):
    with pytest.raises(ValidationError, match="with a unit, like 2GiB"):
        TypeAdapter(Bytes).validate_python(written)


def test_a_size_too_small_to_run_in_is_refused():
    with pytest.raises(ValidationError, match="8388608"):
        TypeAdapter(Bytes).validate_python("4m")


@pytest.mark.parametrize("memory", ["1.1GiB", "2GB", "512m"])
def test_memory_survives_dumping_the_job(memory):
    parties = {"bank": {"role": "guest", "memory": memory}, "telco": {"role": "host"}}
    job = load_job({"protocol": "secureboost", "parties": parties})
    assert load_job(dump_job(job)).parties["bank"].memory == job.parties["bank"].memory
