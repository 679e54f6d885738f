"""`vfl check --name` tells a privacy officer what a job would send."""

import textwrap

import pytest

from tests.jobs import HIDDEN, PAIR, PROTOCOLS, STACK, TREES, customers, split_job, with_keys
from tests.running import deploy
from vfl import InputError
from vfl.commands.briefing import briefing
from vfl.run.loading import load_job

FRAME = customers(400)


def lines_of(alone, job, name="host1", **terms):
    return list(briefing(load_job(alone.write(job, **terms)), name, len(FRAME)))


@pytest.mark.parametrize("protocol", [*PROTOCOLS, PAIR, HIDDEN[0]])
def test_it_fits_a_screen_and_makes_nothing(alone, protocol):
    job = deploy(split_job(FRAME, protocol)) if protocol != PAIR else split_job(FRAME, protocol)
    for name in job["parties"]:
        assert sum(len(textwrap.wrap(line, 100)) for line in lines_of(alone, job, name)) <= 24
        assert not alone.state(name).exists()
    shows_labels = "shows their labels" in "".join(lines_of(alone, job, "bank"))
    assert shows_labels == (protocol in TREES)


def test_it_names_the_messages_that_a_run_then_sends(alone):
    job = split_job(FRAME, STACK)
    [line] = (each for each in lines_of(alone, job) if "usual messages" in each)
    sent = alone(job).passed().report("bank")["bytes"]["messages"]["host1->bank"]
    assert set(line[:-1].partition(": ")[2].split(", ")) == sent.keys() - {
        "admitted",
        "ledger line",
    }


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
    (alone.state("host1") / "lookups" / "bank.json").unlink()
    with pytest.raises(InputError, match=r"is missing\. Restore it, or wait"):
        lines_of(alone, job)


def test_it_refuses_a_state_that_a_run_would_refuse(alone):
    alone(job := split_job(FRAME, STACK)).passed()
    (alone.state("host1") / "ledger.jsonl").write_text("")
    with pytest.raises(InputError, match="has lost its end"):
        lines_of(alone, job)
    with pytest.raises(InputError, match="Cannot keep the ledger"):
        lines_of(alone, job, state=str(alone.state("bank") / "ledger.end" / "state"))
