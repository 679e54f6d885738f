"""Jobs for StackBoost, and its stored models worked out by hand."""

import numpy as np
import pandas as pd

from tests.jobs import STACK, customers, holdout, split_job

HOSTS = [["x2", "x3"], ["x4", "x5"]]


def crossed(rows=2600, seed=0):
    """A number y, in which the guest's x0 turns the effects of x2 and x4. x1 and x3 have gaps."""
    frame, random = customers(rows, 6, seed), np.random.default_rng([seed, 1])
    y = frame.eval("x0 + x1 / 2 + x2 + x3 + x4 + x0 * (x2 + x4)") + (frame.x5 > 0.3)
    frame[["x1", "x3"]] = frame[["x1", "x3"]].mask(random.random((rows, 2)) < 0.1)
    frame["x5"] = np.array(["low", "middle", "high"])[np.digitize(frame.x5, [-0.5, 0.3])]
    return frame.assign(y=(y + random.normal(size=rows) / 2).round(3))


def labelled(frame, objective):
    """With labels for the objective in place of the number y."""
    random = np.random.default_rng(5)
    labels = {
        "binary": 1 * (frame.y > 1.5),
        "regression": frame.y,
        "multiclass": np.digitize(frame.y, [-0.7, 1]),
        "poisson": random.poisson(np.exp(frame.y.clip(-6, 6) / 3)),
    }
    return frame.assign(y=labels[objective])


def stack_job(frame, hosts=HOSTS, validation=None, keys=None, **params):
    """Every fifth row validates, unless others are given."""
    if validation is None:
        frame, validation = holdout(frame)
    keys = {"backend": "plain", "params": {"n_estimators": 8} | params} | (keys or {})
    return split_job(frame, STACK, hosts, validation, **keys)


def terms_of(done):
    return done.part("bank")["model"]["terms"]


def goes_left(rule, value):
    if pd.isna(value):
        return rule["missing_left"]
    if isinstance(value, str):
        return value == rule["category"]
    return rule["threshold"] is None or value < rule["threshold"]


def worth(node, row, known=None):
    """The margin that a tree is expected to add, for one who knows these keys of the row.

    A host's name is a key too, for the levels of its scores.
    """
    if "leaf" in node:
        return node["leaf"]
    key = node["rule"]["column"] if "rule" in node else node["party"]
    children = node["left"], node["right"]
    if known is not None and key not in known:
        return sum(worth(each, row, known) * each["cover"] for each in children) / node["cover"]
    if "rule" in node:
        return worth(children[not goes_left(node["rule"], row[key])], row, known)
    score, level = divmod(node["split"], 64)
    return worth(children[row[key][score] >= level], row, known)


class ByHand:
    """From each party's model.json, for rows with all columns and no gap that is new."""

    def __init__(self, done):
        self.model = done.part("bank")["model"]
        hosts = done.part("bank")["parties"][1:]
        self.scores = {host: done.part(host)["model"]["scores"] for host in hosts}

    def with_levels(self, row):
        def level(score):
            sums = (
                part["base_margins"][0] + sum(worth(tree, row) for tree in part["trees"])
                for part in score["parts"]
            )
            steps = sum(round(each / score["step"]) for each in sums)
            return min(max(score["centre"] + steps, 0), 63)

        return row | {host: [*map(level, own)] for host, own in self.scores.items()}

    def multiplier(self, term, row):
        if (own := term["multiplier"]) is None:
            return 1
        if own["column"] is None:
            first = self.model["trees"][: self.model["first_rounds"]]
            number = self.model["base_margins"][0] + sum(worth(tree, row) for tree in first)
        elif own["category"] is None:
            number = row[own["column"]]
        else:
            number = row[own["column"]] == own["category"]
        return 0 if pd.isna(number) else np.clip((number - own["centre"]) / own["spread"], -2, 2)

    def terms(self, row):
        """Each with its multiplier and its score, for a row with levels."""
        levels = {host: iter(row[host]) for host in self.scores}
        for term in self.model["terms"]:
            score = term["weight"] * (next(levels[term["party"]]) - term["centre"])
            yield term, self.multiplier(term, row), score

    def margins(self, frame):
        outputs, found = len(self.model["base_margins"]), []
        for row in map(self.with_levels, frame.to_dict("records")):
            margins = np.add(self.model["base_margins"], self.model["correction"])
            for number, tree in enumerate(self.model["trees"]):
                margins[number % outputs] += worth(tree, row)
            for term, multiplier, score in self.terms(row):
                margins[term["output"]] += multiplier * score
            found.append(margins)
        return np.array(found)
