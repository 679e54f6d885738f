import pytest

from vfl import InputError
from vfl.job.loading import dump_job
from vfl.run.loading import load_job

JOB = """
protocol: secureboost
parties:
  bank: {role: guest, data: bank.csv, id: 007, label: no, positive_label: yes, memory: 2GiB}
  telco: {role: host, data: telco.csv, id: [customer, month], header: false}
"""
BOMB = "a: &a [x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join(['*' + old] * 8)}]\n"
    for old, new in zip("abcdefghij", "bcdefghijk", strict=True)
)


def load(tmp_path, text=JOB, *settings):
    (tmp_path / "job.yaml").write_text(text)
    return load_job(tmp_path / "job.yaml", settings)


def test_words_stay_as_written_and_paths_are_relative_to_the_file(tmp_path):
    bank = load(tmp_path).parties["bank"]
    assert (bank.id, bank.label, bank.positive_label, bank.data) == (
        ["007"],
        "no",
        "yes",
        tmp_path / "bank.csv",
    )


def test_a_regression_on_a_backend_without_blind_opening_is_refused(tmp_path):
    assert load(tmp_path, JOB, "backend=ou").backend.name == "ou"
    with pytest.raises(InputError, match="needs blind opening"):
        load(tmp_path, JOB, "backend=ou", "protocol=vflwc")


def test_a_tilde_that_names_no_user_is_part_of_the_name(tmp_path):
    job = load(tmp_path, JOB, "parties.bank.data=~$bank.xlsx")
    assert job.parties["bank"].data == tmp_path / "~$bank.xlsx"


def test_settings_units_and_the_way_back(tmp_path):
    job = load(
        tmp_path,
        JOB + "backend: paillier\n",
        "backend.key_bits=2048",
        "params.gamma=1e-3",
        "network={bandwidth: 100Mbit, latency: 20ms}",
        "timeout=2min",
    )
    assert (job.backend.name, job.backend.options, job.params.gamma) == (
        "paillier",
        {"key_bits": 2048},
        0.001,
    )
    assert (
        job.network.bandwidth,
        job.network.latency,
        job.timeout,
        job.parties["bank"].memory,
    ) == (1e8, 0.02, 120, 2**31)
    assert load(tmp_path, JOB, "network.bandwidth=2MB/s").network.bandwidth == 16e6
    assert load_job(dump_job(job)) == job


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("protocl=vflwc", "no key 'protocl'. Did you mean 'protocol'"),
        ("protocol=securebost", "Did you mean 'secureboost'"),
        ("backend=pailler", "Did you mean 'paillier'"),
        ("backend.key_bits=2048", "'elgamal' has no option 'key_bits'"),
        ("params.max_dept=3", "params: there is no key 'max_dept'. Did you mean 'max_depth'"),
        ("params.epochs=3", "`epochs` is a key of hetero_lr and vflwc"),
        ("params.max_depth=0", "params.max_depth: it must be greater than or equal to 1"),
        ("params.gamma=nan", "params.gamma"),
        ("params={goss: true, partitions: shown}", "accept_label_leakage"),
        ("parties.bank.accept_column_leakage=true", "only a host has `accept_column_leakage`"),
        ("parties.telco.lable=y", "parties.telco: there is no key 'lable'"),
        ("parties.telco.label=y", "a host has no `label`"),
        ("parties.telco.role=guest", "one guest"),
        ("parties.telco.validation=v.csv", "bank needs it too"),
        ("parties.c.role=coordinator", "only hetero_lr"),
        ("parties.a/b.role=host", "only letters"),
        ("parties.bank.address=bank", "host:port"),
        ("network.latency=20", "like 20ms"),
        ("dataset=mnist", "either `parties` or `dataset`"),
        ('parties.bank.data="a\\0"', "null character"),
        ("seed", "dotted.key=value"),
        ("timeout=1e10", "timeout: .* 10000000"),
        ("timeout=1e-9", "timeout: .* 0.1"),
        ("start_timeout=1e999", "start_timeout: .* finite"),
        pytest.param(f"timeout={'1' * 100_000}!", "with a unit", id="many digits"),
        ("parties.bank.cpus=1e300", "cpus: .* 1024"),
        ("parties.bank.memory=1e30g", "memory: .* 1125899906842624"),
        ("params.reg_lambda=1e308", r"reg_lambda: .* 1e\+30"),
        ("params.gamma=nan", "gamma: .* finite"),
        ("params.subsample=1e-300", "subsample: .* 0.000001"),
        ("dataset={name: synthetic, rows: 1000000000000}", "rows: .* 10000000"),
        ("dataset={name: synthetic, rows: 1000000, features: 20000}", "over 1,000,000,000"),
    ],
)
def test_a_wrong_key_is_named(tmp_path, setting, words):
    with pytest.raises(InputError, match=words):
        load(tmp_path, JOB, setting)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no job file"),
        ("a: [", "line 1"),
        (JOB + "protocol: vflwc", "line 6: the key 'protocol' is given twice"),
        ("a: " + "[" * 5000, "levels deep"),
        ("a: &a [*a]", "levels deep"),
        (BOMB, "aliases"),
        (f"a: &a {'x' * 50_000}\nb: [{'*a, ' * 100}]", "over 4 MiB with its aliases"),
        ("#" * 2**21, "too large"),
    ],
    ids=range(8),
)
def test_a_broken_or_oversized_file_is_refused(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        load(tmp_path, text)
