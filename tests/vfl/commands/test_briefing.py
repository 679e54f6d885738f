"""`vfl check --name` tells a privacy officer what a job would send."""

import pytest

from tests.jobs import PAIR, STACK, customers, split_job, with_keys
from vfl import InputError
from vfl.commands.briefing import briefing
from vfl.run.loading import load_job

FRAME = customers(400)


def lines_of(alone, job, name="host1", **terms):
    return list(briefing(load_job(alone.write(job, **terms)), name, len(FRAME)))


@pytest.mark.parametrize("protocol", [STACK, PAIR])
def test_it_has_all_that_a_run_then_shows_and_fits_a_screen(alone, protocol):
    job = split_job(FRAME, protocol)
    told = {name: lines_of(alone, job, name) for name in job["parties"]}
    assert not alone.state("host1").exists()
    learns = alone(job).passed().report("bank")["learns"]
    for name, peer in (("host1", "bank"), ("bank", "host1")):
        assert len(told[name]) <= 24
        facts = [line.removeprefix("  - ") for line in told[name] if line.startswith("  - ")]
        missing = [fact for fact in learns[peer] if not fact.startswith(tuple(facts))]
        [further, *_] = (line for line in told[name] if "may also send" in line)
        assert len(missing) <= (0 if protocol == STACK else further.count(",") + 1)
    assert any("summed score of each row in the last" in line for line in told["host1"]) == (
        protocol == PAIR
    )


def test_it_has_the_terms_and_what_is_used_of_them(alone):
    job = with_keys(split_job(FRAME, STACK), bank={"predict": FRAME[:100]})
    trained = alone(job).passed()
    scored = alone(job, model=trained.out).passed()
    text = "\n".join(lines_of(alone, job, max_screenings=3, disclose=True))
    for words in (
        "200 shared customers",
        "5,000,000 a day (467 used)",
        f"an R² of 0.7, after a customer's first 2 scores ({scored.total:.2f} so far)",
        "3 for a file",
        "(148 used)",
        "Each disclosed name's part",
        "has 2 runs",
    ):
        assert words in text
    assert "disclosed name's part" not in "".join(lines_of(alone, job))


def test_it_refuses_a_state_that_a_run_would_refuse(alone):
    alone(job := split_job(FRAME, STACK)).passed()
    (alone.state("host1") / "ledger.jsonl").write_text("")
    with pytest.raises(InputError, match="has lost its end"):
        lines_of(alone, job)
    with pytest.raises(InputError, match="Cannot keep the ledger"):
        lines_of(alone, job, state=str(alone.state("bank") / "ledger.end" / "state"))
