import csv

import numpy as np
import pyarrow as pa

from vfl.data.target import Target, objective_of
from vfl.report.scores import read_scores, score_table, write_scores


def test_a_line_end_in_an_id_does_not_split_its_row(tmp_path):
    ids, path = ["a\rb", "c\nd", "e\r\nf", "g"], tmp_path / "scores.csv"
    objective = objective_of(Target(objective="binary", classes=["0", "1"]))
    everyone, columns = np.ones(4, bool), score_table(objective, np.zeros((4, 1)), None)
    write_scores(path, pa.array(ids), everyone, everyone, columns)
    with path.open(newline="") as file:
        assert [row[0] for row in csv.reader(file)] == ["id", *ids]
    assert read_scores(path).id.tolist() == ids
    assert path.read_bytes().endswith(b"1\ng,true,0.5,1\n")
