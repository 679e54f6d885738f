"""`normalize` and `exclude`: a run is that on clean files without the rows that take no part."""

import json

import numpy as np
import pandas as pd
import pytest

import vfl
from tests.jobs import customers, mixed_customers, rounds, split_job, with_keys, write_job
from tests.running import read_table, run
from tests.tables import read
from vfl import InputError
from vfl.commands.checking import check_job
from vfl.launch.threads import Threads
from vfl.report.scores import read_scores
from vfl.run.loading import load_job
from vfl_datasets.errors import DataError

FORMS = ["csv", "parquet", "xlsx"]


def save(frame, path):
    getattr(frame, f"to_{path.suffix[1:].replace('xlsx', 'excel')}")(path, index=False)
    return path


def list_of(folder, ids):
    (path := folder / "exclude.txt").write_text("".join(f"{each}\n" for each in ids))
    return path


def job_of(frame, protocol="secureboost", **keys):
    return split_job(frame, protocol, backend="plain", params=rounds(protocol, 3), **keys)


def learnt(trained):
    """All of each party's model but the names that a run draws."""
    return [
        {key: part[key] for key in ("columns", "target", "profile", "file_profile", "importance")}
        for part in map(trained.part, ("bank", "host1"))
    ]


@pytest.mark.parametrize("form", FORMS)
def test_blank_unparsed_shared_and_excluded_rows_are_never_read(tmp_path, form):
    ids = ["B@x.org", None, "c@x.org", "N/A", "nobody", "a@x.org", "C@X.org", "Out@x.org"]
    frame = pd.DataFrame({"id": ids, "v": ["2", "?!", "?!", "?!", "?!", "1", "?!", "?!"]})
    path, exclude = save(frame, tmp_path / f"data.{form}"), list_of(tmp_path, ["OUT@x.org"])
    found = read(path, normalize="email", exclude=exclude)
    assert (found.ids, found.v) == (["a@x.org", "b@x.org"], [1, 2])
    assert found.warnings == (
        "`normalize` has left out 5 of the 8 rows in `parties.host.data`: 2 with a blank id, 1 "
        "whose id is no e-mail address, 2 whose id another row has too."
    )
    assert "`exclude` lists 1 id, and takes 1 of the 8 rows out" in found.notes


@pytest.mark.parametrize(("form", "row"), [("csv", 7), ("parquet", 6), ("xlsx", 7)])
def test_an_error_has_the_row_of_the_file(tmp_path, form, row):
    frame = pd.DataFrame({"id": range(9), "v": ["1", "1", "2", "3", "4", "x", "6", "7", "8"]})
    with pytest.raises(DataError, match=f"row {row}, column 'v'"):
        read(save(frame, tmp_path / f"data.{form}"), exclude=list_of(tmp_path, [0, 3, 4, 6]))


@pytest.mark.parametrize("form", FORMS)
def test_telephone_numbers_that_were_saved_as_numbers(tmp_path, form):
    frame = pd.DataFrame({"id": [7700900123, None, 447700900124, 33612345678], "v": [1, 2, 3, 4]})
    found = read(save(frame, tmp_path / f"data.{form}"), normalize={"phone": "gb"})
    assert (found.ids, found.v) == (["+33612345678", "+447700900123", "+447700900124"], [4, 1, 3])


def test_the_first_column_of_an_id_is_normalised(tmp_path):
    frame = pd.DataFrame({"id": ["A@x.org", "a@x.org", "b@x.org"], "month": ["May", "June", None]})
    path = save(frame.assign(v=[1, 2, 3]), tmp_path / "data.csv")
    found = read(path, id=["id", "month"], normalize="email")
    assert found.ids == ["a@x.org\x1fJune", "a@x.org\x1fMay"]
    with pytest.raises(DataError, match="list the right one first"):
        read(path, id=["month", "id"], normalize="email")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"normalize": {"phone": "GB"}}, "row 2.*'17' is no telephone number. 2 of the 3 .* GB"),
        ({"normalize": {"phone": "UK"}}, "host.normalize: there is no region 'UK'"),
        ({"normalize": "phone"}, r"host.normalize: write email, digits, or \{phone: GB\}"),
        ({"exclude": "absent.txt"}, "absent.txt does not exist"),
    ],
)
def test_refusals(tmp_path, keys, words):
    frame = pd.DataFrame({"id": ["17", "18", "07700 900123"], "v": [1, 2, 3]})
    with pytest.raises((DataError, InputError), match=words):
        read(save(frame, tmp_path / "data.csv"), **keys)


def test_a_list_that_takes_out_no_row_or_every_row(tmp_path):
    path = save(pd.DataFrame({"id": ["007", "008"], "v": [1, 2]}), tmp_path / "data.csv")
    for ids in ([7, 8], []):
        assert "None of the ids in" in read(path, exclude=list_of(tmp_path, ids)).warnings
    with pytest.raises(DataError, match="Every row"):
        read(path, exclude=list_of(tmp_path, ["007", "008"]))


@pytest.mark.parametrize(("protocol", "form"), [("secureboost", "csv"), ("vflwc", "parquet")])
def test_a_run_with_exclude_is_one_on_files_without_those_rows(folder, protocol, form):
    frame = mixed_customers(300)
    frame.loc[:9, ["x0", "x2", "y"]] = 1e6, "rare", 7
    frame.loc[290:, ["x3", "x5"]] = -1e6, "rare"
    job = job_of(frame, protocol)
    listed = {"bank": frame.id[:10], "host1": frame.id[290:]}
    with_lists = {name: {"exclude": str(list_of(folder(), ids))} for name, ids in listed.items()}
    without = {
        name: {"data": party["data"][~party["data"].id.isin(listed[name])]}
        for name, party in job["parties"].items()
    }
    found, expected = (
        run(write_job(with_keys(job, **keys), folder(), form), folder())
        for keys in (with_lists, without)
    )
    assert found.scores_file.read_text() == expected.scores_file.read_text()
    assert learnt(found) == learnt(expected)
    assert found.views["host1"]["rows"]["excluded"] == found.report["rows"]["excluded"] == 10


def typed(ids):
    """Half of them with capitals, which sort before the others."""
    return [each.upper() if at % 2 else each for at, each in enumerate(ids)]


def test_a_run_with_normalize_is_one_on_clean_files_and_writes_the_guests_own_ids(folder):
    frame = customers(200).assign(id=lambda own: own.id + "@x.org")
    job = job_of(frame, cv=2)
    bank, host = (party["data"] for party in job["parties"].values())
    odd = bank[:3].assign(id=["", "z@x.org", "Z@x.org"])
    messy = with_keys(
        job,
        bank={"data": pd.concat([odd, bank.assign(id=typed(bank.id))]), "normalize": "email"},
        host1={"data": host.assign(id=host.id.str.title()), "normalize": "email"},
    )
    found, expected = run(messy, folder()), run(job, folder())
    assert learnt(found) == learnt(expected)
    for name in ("scores", "folds"):
        table = expected.table("bank", name)
        table["id"] = table.id.map(dict(zip(bank.id, typed(bank.id), strict=True)))
        assert found.table("bank", name).equals(table.sort_values("id", ignore_index=True))
    assert found.report["rows"]["left_out"] == 3
    assert "left out 3 of the 203 rows" in " ".join(found.views["bank"]["warnings"])
    assert "left out" not in str(found.views["host1"]["warnings"])


def test_with_join_customers_are_normalised_and_excluded_and_loans_are_not(folder):
    job = job_of(customers(120))
    bank = job["parties"]["bank"]["data"]
    loans = pd.concat([bank.assign(loan=kind + bank.id) for kind in "ab"], ignore_index=True)
    keys = {"id": "loan", "join": "id"}
    exclude = list_of(folder(), ["00-0005"])
    messy = loans.assign(id=[*loans.id[:-1].str.replace("c0", "0 "), None])
    found = run(
        with_keys(
            job,
            bank={**keys, "data": messy, "normalize": "digits", "exclude": exclude},
            host1={"normalize": "digits"},
        ),
        folder(),
    )
    clean, host = loans[:-1].query("id != 'c000005'"), job["parties"]["host1"]["data"]
    clean, host = (each.assign(id=each.id.str[1:]) for each in (clean, host))
    expected = run(with_keys(job, bank={**keys, "data": clean}, host1={"data": host}), folder())
    assert found.scores_file.read_text() == expected.scores_file.read_text()
    assert (found.report["rows"]["excluded"], found.report["rows"]["left_out"]) == (2, 1)


def test_a_run_does_not_resume_once_exclude_lists_one_of_its_rows(folder):
    exclude = list_of(place := folder(), ["c000001"])
    job, out = with_keys(job_of(customers(100)), host1={"exclude": exclude}), folder()
    run(job, out)
    list_of(place, ["c000001", "c000002"])
    with pytest.raises(InputError, match="data"):
        run(job, out, resume=True)


def test_customers_of_an_earlier_model_are_known_under_their_normalised_ids(folder):
    job = job_of(customers(200).assign(id=lambda own: own.id + "@X.org"))
    earlier, rule = run(job, folder()), {"normalize": "email"}
    later = run(with_keys(job, bank=rule, host1=rule), folder(), earlier=earlier.out)
    assert later.report["rows"]["seen"] == (~later.scores.id.isin(earlier.scores.id)).sum() > 0


def test_check_names_the_cause_of_few_matches(tmp_path):
    job = job_of(customers(100).assign(id=lambda own: own.id + "@x.org"))
    bank, said = job["parties"]["bank"]["data"], []

    def check(ids, **keys):
        changed = with_keys(job, bank={"data": bank.assign(id=ids), **keys})
        check_job(
            load_job(changed, ["backend=elgamal"]),
            None,
            lambda _, event: said.append(event.get("warning")),
        )

    check(typed(bank.id), normalize="email")
    assert not any(said)
    check(typed(bank.id))
    [warning] = filter(None, said)
    assert warning.startswith("Only 50 of the guest's 100")
    assert "`normalize: email`" in warning
    with pytest.raises(InputError, match=r"None of the ids .* bank are numbers"):
        check(range(100))


@pytest.fixture
def predict(monkeypatch):
    """`vfl.predict`, in threads."""
    monkeypatch.setattr("vfl.launch.local.Processes", Threads)
    return vfl.predict


@pytest.mark.parametrize("keyed", ["column", "index", "join", "two columns"])
def test_a_frames_rows_come_back_in_its_order_and_under_its_index(folder, predict, keyed):
    job = job_of(customers(100).assign(id=np.arange(100)))
    bank, keys = job["parties"]["bank"]["data"], {}
    if keyed == "join":
        bank, keys = bank.assign(loan=900 - bank.id * 9), {"id": "loan", "join": "id"}
    elif keyed == "two columns":
        bank, keys = bank.assign(shop=bank.id % 11), {"id": ["shop", "id"], "join": "id"}
    job = with_keys(job, bank={"data": bank, **keys})
    model, exclude = run(job, folder()).out, list_of(folder(), [7])
    shuffled = bank.sample(frac=1, random_state=0)
    frame = shuffled.set_index("id") if keyed == "index" else shuffled
    job, out = with_keys(job, bank={"predict": frame, "exclude": exclude}), folder()
    scores, kept = predict(job, model, out), shuffled[shuffled.id != 7]
    names = np.atleast_1d(keys.get("id", "id"))
    assert scores.index.tolist() == kept.index.tolist()
    assert scores.id.tolist() == ["|".join(row) for row in kept[names].astype(str).to_numpy()]
    assert (
        scores.sort_values("id", ignore_index=True)
        .set_index("id")
        .equals(read_scores(out / "bank/scores.csv").set_index("id").sort_index())
    )


def test_no_score_goes_to_another_row_if_the_list_changes_meanwhile(folder, predict, monkeypatch):
    job = job_of(customers(100))
    model, exclude = run(job, folder()).out, list_of(place := folder(), ["c000001"])
    monkeypatch.setattr(
        "vfl.report.scores.read_scores",
        lambda path: list_of(place, ["c000050"]) and read_scores(path),
    )
    keys = {"predict": job["parties"]["bank"]["data"], "exclude": exclude}
    with pytest.raises(vfl.RunError, match="has changed during the run"):
        predict(with_keys(job, bank=keys), model)


@pytest.mark.parametrize("keys", [{}, {"id": "loan", "join": "id"}])
def test_a_prediction_lists_every_row_under_the_id_that_the_guest_wrote(folder, predict, keys):
    job = job_of(customers(100).assign(id=lambda own: own.id + "@x.org"))
    bank = job["parties"]["bank"]["data"]
    model = run(job, folder()).out
    expected = predict(with_keys(job, bank={"predict": bank}), model, reasons=1)
    odd = bank[:4].assign(id=[None, "nobody", "z@x.org", "Z@x.org"]).set_axis(range(100, 104))
    frame = pd.concat([bank.assign(id=typed(bank.id)), odd]).sample(frac=1, random_state=0)
    frame["loan"] = [f"L{at}" for at in range(104)]
    job = with_keys(job, bank={"predict": frame, "normalize": "email", **keys})
    with pytest.warns(UserWarning, match=f"left out {2 if keys else 4} of the 104 rows"):
        found = predict(job, model, out := folder(), reasons=1)
    assert found.id.fillna("").equals(frame[keys.get("id", "id")].fillna("").rename("id"))
    compared = ["matched", "score", "reason_1"]
    assert found.loc[bank.index, compared].equals(expected[compared])
    assert not found.matched[odd.index].any()
    listed, shares = (read_table(out / f"bank/{name}.csv") for name in ("scores", "contributions"))
    assert listed.id.fillna("").is_monotonic_increasing
    assert shares.id.equals(listed.id)
    assert shares.x0.notna().equals(listed.matched)
    assert json.loads((out / "report.json").read_text())["rows"]["left_out"] == (2 if keys else 4)


@pytest.mark.parametrize("keys", [{}, {"id": "loan", "join": "id"}])
def test_the_guests_own_model_scores_the_rows_that_are_left_out(tmp_path, folder, predict, keys):
    job = job_of(customers(100).assign(id=lambda own: own.id + "@x.org"), unmatched="guest_only")
    bank = job["parties"]["bank"]["data"]
    model = run(job, folder()).out

    def scored(ids, **more):
        odd = bank[:5].assign(id=ids).set_axis(range(100, 105))
        frame = pd.concat([bank, odd]).sample(frac=1, random_state=0)
        frame["loan"] = [f"L{at}" for at in range(105)]
        own = {"predict": frame, "exclude": list_of(tmp_path, ["out@x.org"]), **more}
        return predict(with_keys(job, bank=own), model, folder(), reasons=1).drop(columns="id")

    # The same rows under ids that are sound, and that the host lacks.
    expected = scored([f"{name}@x.org" for name in ("a", "b", "c", "d", "out")])
    twice = bank.id.iloc[0].replace("x.org", "y.org")
    with pytest.warns(UserWarning, match=f"left out {2 if keys else 4} of the 105 rows"):
        found = scored(
            [None, "nobody", twice, twice.upper(), "Out@x.org"], normalize="email", **keys
        )
    pd.testing.assert_frame_equal(found, expected)
    assert found.model.value_counts().to_dict() == {"federated": 100, "guest_only": 4}
    assert found.score.notna().all()


@pytest.mark.parametrize(
    ("rule", "ids"),
    [(None, ["c7", "c8"]), ("email", ["a@x.org", "b@x.org"]), ("digits", ["7", "8"])],
)
@pytest.mark.parametrize("remark", [" 2026-03-01", "  # asked by phone 2 times"])
def test_an_id_with_a_remark_behind_it_is_refused(tmp_path, rule, ids, remark):
    path = save(pd.DataFrame({"id": ids, "v": [1, 2]}), tmp_path / "data.csv")
    with pytest.raises((DataError, InputError), match=f"starts with the id '{ids[0]}' and goes on"):
        read(path, normalize=rule, exclude=list_of(tmp_path, [ids[0] + remark]))


def test_an_id_of_two_words_is_excluded_beside_its_first_word(tmp_path):
    path = save(pd.DataFrame({"id": ["Ann", "Ann Lee", "Bo"], "v": [1, 2, 3]}), tmp_path / "a.csv")
    assert read(path, exclude=list_of(tmp_path, ["Ann Lee", "Cy Lee"])).ids == ["Ann", "Bo"]
