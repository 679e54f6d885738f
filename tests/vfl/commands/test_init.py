import shutil

import pandas as pd
import pytest

from tests.jobs import customers
from vfl import InputError
from vfl.commands.checking import check_job
from vfl.commands.preparing import init
from vfl.protocols import protocol_of
from vfl.run.loading import load_job
from vfl_datasets.errors import DataError


@pytest.fixture
def files(tmp_path):
    frame = customers(200)
    bank = frame[["id", "x0"]].assign(y=frame.y.map({0: "non-fraud", 1: "fraud"}))
    telco = frame[["id"]].assign(
        fee=[f"{x:.2f} EUR" for x in frame.x1],
        since=[f"{2000 + at // 12}-{at % 12 + 1:02}-15" for at in range(200)],
        **{"note\x1b\x9b": [f"called {at}" if at < 40 else "" for at in range(200)]},
    )
    bank.to_csv(tmp_path / "bank.csv", index=False)
    telco.to_csv(tmp_path / "telco.csv", index=False)
    return tmp_path / "bank.csv", tmp_path / "telco.csv"


@pytest.mark.parametrize("protocol", ["stackboost", "secureboost", "hetero_lr"])
def test_each_side_drafts_a_job_that_agrees_with_the_other(tmp_path, files, protocol):
    jobs = {}
    for file, role, other in zip(files, ("guest", "host"), ("telco", "bank"), strict=True):
        init([file], protocol=protocol, out=(out := tmp_path / f"{role}.yaml"), role=role)
        text = out.read_text().replace("partner:", f"{other}:")
        out.write_text(text)
        assert list(check_job(load_job(out), None, lambda *_: None)) == [file.stem]
        out.write_text(text.replace("# tls:", "tls:").replace("# address:", "address:"))
        jobs[role] = load_job(out)
    bank, telco = jobs["guest"].parties["bank"], jobs["host"].parties["telco"]
    assert jobs["guest"].agreed() == jobs["host"].agreed()
    assert (bank.positive_label, telco.drop) == ("fraud", ["note\x1b\x9b"])
    assert (bank.tls.key.name, telco.tls.key.name) == ("bank.key", "telco.key")
    assert jobs["host"].parties["bank"].address


def test_the_draft_is_of_stackboost_and_asks_for_no_consent(tmp_path, files):
    init([files[1]], out=(out := tmp_path / "job.yaml"), role="host")
    assert "\nprotocol: stackboost " in out.read_text()
    assert "accept_" not in out.read_text()


def test_a_host_has_one_file_and_no_label(tmp_path, files):
    for given, keys in ((files, {}), (files[1:], {"label": "fee"})):
        with pytest.raises(InputError, match="one file and no label"):
            init(list(given), out=tmp_path / "job.yaml", role="host", **keys)


def test_a_column_that_needs_a_key_is_named_and_the_job_still_written(tmp_path, capsys):
    (tmp_path / "telco.csv").write_text("id,since\na,01/02/2024\nb,03/04/2024\n")
    init([tmp_path / "telco.csv"], out=tmp_path / "job.yaml", role="host")
    assert "`date_format`" in capsys.readouterr().err
    assert load_job(tmp_path / "job.yaml").parties["telco"].drop == []


def test_codes_are_listed_and_an_open_choice_of_label_is_shown(tmp_path, capsys):
    rows = "".join(f"{at},B{100 + at % 60},{['gold', 'silver'][at % 2]}\n" for at in range(200))
    (tmp_path / "bank.csv").write_text(f"id,branch,y\n{rows}")
    init([tmp_path / "bank.csv"], out=(out := tmp_path / "job.yaml"))
    assert "`positive_label`" in capsys.readouterr().err
    text = out.read_text()
    assert "gold or silver" in text
    out.write_text(text.replace("# positive_label:", "positive_label: gold"))
    assert list(check_job(load_job(out), None, lambda *_: None)) == ["bank"]
    assert load_job(out).parties["bank"].categorical == ["branch"]


@pytest.mark.parametrize(
    ("protocol", "hosts", "variant"),
    [
        ("secureboost", 2, "hidden partitions"),
        ("vf2boost", 1, "hidden partitions"),
        ("hetero_lr", 1, "no coordinator"),
        ("hetero_lr", 2, None),
    ],
)
def test_the_job_takes_the_safer_variant_where_it_can(tmp_path, files, protocol, hosts, variant):
    shop = shutil.copy(files[1], tmp_path / "shop.csv")
    init([*files, shop][: 1 + hosts], protocol=protocol, out=tmp_path / "job.yaml")
    assert protocol_of(load_job(tmp_path / "job.yaml")).variant_name == variant


def test_a_hosts_job_offers_the_key_that_consents_and_does_not_set_it(tmp_path, files):
    init([files[1]], protocol="secureboost", out=(out := tmp_path / "job.yaml"), role="host")
    assert not load_job(out).parties[files[1].stem].accept_column_leakage
    out.write_text(out.read_text().replace("# accept_column", "accept_column"))
    assert load_job(out).parties[files[1].stem].accept_column_leakage


def test_each_file_may_have_its_own_id_columns(tmp_path):
    frame = customers(50).assign(customer=lambda own: own.id + "@x.org", **{"a=b": range(50)})
    frame.to_csv(bank := tmp_path / "bank.csv", index=False)
    frame.rename(columns={"customer": "mail"}).to_csv(telco := tmp_path / "telco.csv", index=False)
    for at, (given, expected) in enumerate(
        [
            (["bank=customer", "telco=mail"], [["customer"], ["mail"]]),
            (["customer", "telco.csv=mail", "telco=id"], [["customer"], ["mail", "id"]]),
            (["telco=mail"], [["id"], ["mail"]]),
            (["a=b"], [["a=b"], ["a=b"]]),
        ]
    ):
        init([bank, telco], given, out=(out := tmp_path / f"{at}.yaml"))
        assert [party.id for party in load_job(out).parties.values()] == expected
        assert ("# normalize: email" in out.read_text()) == ("mail" in expected[1])
    with pytest.raises(InputError, match=r"no party 'telko'. Did you mean 'telco'"):
        init([bank, telco], ["telko=mail"], out=tmp_path / "job.yaml")


def test_a_workbook_with_several_sheets_asks_for_the_id_and_not_for_a_key(tmp_path, files):
    with pd.ExcelWriter(book := tmp_path / "telco.xlsx") as writer:
        pd.DataFrame({"note": ["Confidential"]}).to_excel(writer, sheet_name="Notes", index=False)
        pd.read_csv(files[1])[["id", "fee"]].to_excel(writer, sheet_name="Data", index=False)
    job = tmp_path / "job.yaml"
    with pytest.raises(DataError, match=r"'Notes', 'Data'\. Name the id column with --id"):
        init([files[0], book], out=job)
    init([files[0], book], identifier=["id"], out=job)
    assert load_job(job).parties["telco"].data == book
