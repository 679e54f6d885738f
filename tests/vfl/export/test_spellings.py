"""A graph takes a text for the category that vfl's reader takes it for."""

import random
import unicodedata

import numpy as np
import pyarrow as pa
import pytest

from tests.vfl.export.chain import session_of
from vfl import InputError
from vfl.data.columns import read_column
from vfl.export.columns import Columns, Inputs
from vfl.export.graph import Graph, Port
from vfl.job.schema import PartySpec
from vfl.linear.features import EXACT, Feature
from vfl.linear.model import HostWeights
from vfl.model.parts import ModelPart
from vfl_datasets.spellings import Spellings
from vfl_datasets.table import Table

NAMES = [
    *(
        "New York",
        "Köln",
        "Straße",
        "İzmir",
        "Diyarbakır",
        "ΟΔΌΣ",
        "Москва",
        "서울",
        "ガス",
        "Việt",
    ),
    *("O´Brien", "Brand™", "office", "12 kg", "a.b", "a+b (c)", "[x]|\\d*", "so…", "𝐛old", "🙂"),
    *("true", "0", "1", "-7", "007", "2.5", "3.10", "1000", "None of these"),
]
OTHERS = [
    *("", " ", "NA", " null ", "None", "?", "-999", "-999.0", "Unknown", "axb", "New", "NewYork"),
    *("TRUE", "1.0", "+1", "1,00", "1.000", "1,000", "1.0000", "-7.0", "7", "007.0", "0E-10"),
    *("2.50", "2,5", "3.1", "3.100", "oﬃce", "⑫ ㎏", "ｶﾞｽ", "brand tm", "BRANDTM", "so...", "\t1\n"),
]


def codes_of(kind, names, texts, missing=None):
    features = [Feature("v", name, 0, 1) for name in names]
    model = HostWeights(features=features, weights=[1] * len(names), precision=EXACT)
    keys = {"run": "", "protocol": "", "party": "p", "parties": [], "importance": {}}
    part = ModelPart(columns={"v": kind}, target=None, model=model, **keys)
    inputs = Inputs(part, PartySpec(role="host", missing=missing), ())
    graph = Graph("p", inputs.ports(), [Port("codes", "double", "", "")])
    session = session_of(graph.as_model([Columns(graph, inputs).numbers("v")], "", {}))
    [codes] = session.run(None, {"v": np.array(texts, object)})
    known = [*inputs.categories("v"), "other"]
    return [None if np.isnan(code) else known[int(code) - 1] for code in codes]


def respelt(name, draw):
    changes = [
        str.upper,
        str.lower,
        str.title,
        lambda text: unicodedata.normalize(draw.choice(["NFD", "NFKC", "NFKD"]), text),
        lambda text: text.replace(" ", draw.choice(["  ", "\t", "\xa0", " \u200b ", "\u3000"])),
        lambda text: draw.choice(" \t\xa0\ufeff") + text + draw.choice(" \n\u200e"),
        lambda text: text[:2] + "\xad" * text[:2].isalpha() + text[2:],
        lambda text: text.replace("e", "ｅ"),
        lambda text: text[1:],
    ]
    for change in draw.sample(changes, draw.randint(1, 3)):
        name = change(name)
    return name


@pytest.mark.parametrize("missing", [None, ["-999", "unknown"]])
@pytest.mark.parametrize(
    "kind",
    [
        Spellings(tuple(sorted(NAMES[1:])), has_case=False),
        Spellings(tuple(sorted(NAMES)), has_case=True),
        "category",
    ],
    ids=["caseless", "with case", "face value"],
)
def test_a_text_gets_the_category_of_the_reader(kind, missing):
    draw = random.Random(0)
    plain = [name for name in NAMES if name != "𝐛old"]
    texts = [*NAMES, *OTHERS, *(respelt(name, draw) for name in plain for _ in range(30))]
    table = Table("t", {"v": pa.chunked_array([texts])}, len(texts), missing=missing)
    read, _ = read_column(table, "v", kind)
    names = [*(name if name in NAMES else "other" for name in read.names), None]
    expected = [names[code] for code in read.codes]
    assert set(expected) == {*NAMES, "other", None}
    found = codes_of(kind, NAMES, texts, missing)
    assert [each for each in zip(texts, found, expected, strict=True) if each[1] != each[2]] == []


def test_a_long_category_is_matched_and_a_far_longer_one_refused():
    name = "Mississippi office no. 12 " * 20 + "x"
    assert codes_of(Spellings.of([name]), [], [name.upper(), name[1:]]) == [name, "other"]
    for name in ("word " * 6000, "." * 500):
        with pytest.raises(InputError, match=r"'v' has a category that is too long.*train again"):
            codes_of(Spellings.of([name]), [], [])
