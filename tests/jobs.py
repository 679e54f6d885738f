"""Data and jobs for tests."""

import numpy as np
import pandas as pd
import yaml

LOGISTIC = ("hetero_lr", "vflwc")
# Those in which all parties grow the same trees. Their tests read that exchange.
TREES = ("secureboost", "vf2boost")
STACK = "stackboost"
# The tests that hold for every protocol run on these.
PROTOCOLS = (*LOGISTIC, *TREES, STACK)
# Protocols with the key that chooses a variant. `split_job` takes these names too.
PAIR = "hetero_lr/no coordinator"
HIDDEN = ("secureboost/hidden partitions", "vf2boost/hidden partitions")
SHORT_KEYS = {
    "paillier": {"key_bits": 512},
    "phe": {"key_bits": 256},
    "ou": {"key_bits": 1536},
    "cl": {"key_bits": 168, "conductor_bits": 80},
    "bcp": {"key_bits": 256},
    "joye-libert": {"key_bits": 1536},
    "dgk": {"key_bits": 1024},
    "opt-paillier": {"key_bits": 1024},
    "bgn": {"key_bits": 256},
}


def backend(name):
    return {"name": name, **SHORT_KEYS.get(name, {})}


def rounds(protocol, count):
    return {"epochs" if protocol in (*LOGISTIC, PAIR) else "n_estimators": count}


def partitions(protocol):
    """The `params` that a name stands for. In tests, those in `TREES` are the papers' protocols."""
    if protocol not in (*TREES, *HIDDEN):
        return {}
    return {"partitions": "shown" if protocol in TREES else "hidden"}


def customers(rows=300, columns=4, seed=0, intercept=0.0):
    """Columns x0, x1, … and a binary y that depends on all of them."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns)).round(4)
    margin = x @ np.resize([1.0, -0.8, 1.5, 0.7], columns) * 2 / columns**0.5 + intercept
    frame = pd.DataFrame(x, columns=[f"x{at}" for at in range(columns)])
    frame.insert(0, "id", [f"c{at:06}" for at in range(rows)])
    return frame.assign(y=(margin + random.logistic(size=rows) > 0).astype(int))


def mixed_customers(rows=600, seed=0):
    """Of six columns, x1 and x4 have gaps, and x2 and x5 hold categories with gaps."""
    frame, random = customers(rows, 6, seed), np.random.default_rng(seed + 1)
    for name in ("x1", "x4"):
        frame[name] = frame[name].mask(random.random(rows) < 0.15)
    for name in ("x2", "x5"):
        levels = np.array(["low", "middle", "high"], object)[np.digitize(frame[name], [-0.5, 0.5])]
        frame[name] = np.where(random.random(rows) < 0.1, None, levels)
    return frame


def claims(rows=2000, rate=0.3, spread=0.7):
    """Counts at about this rate a year. `exposure` is the logarithm of a row's years."""
    frame, random = customers(rows, 6), np.random.default_rng(7)
    columns = [f"x{at}" for at in range(6)]
    frame[columns] = (frame[columns] + random.normal(size=(rows, 1))).round(4)
    margins = frame[columns] @ np.array([1, -0.5, 0.8, 0, -1, 0.6])
    exposure = np.log(random.uniform(0.1, 1, rows)).round(4)
    counts = random.poisson(rate * np.exp(spread * margins / margins.std() + exposure))
    return frame.assign(exposure=exposure, y=counts)


def with_keys(job, **parties):
    """A copy of the job, with more keys for these parties."""
    changed = {name: spec | parties.get(name, {}) for name, spec in job["parties"].items()}
    return job | {"parties": changed}


def consenting(job):
    """A copy of the job, whose parties can each run alone."""
    hosts = [name for name, party in job["parties"].items() if party["role"] == "host"]
    job = with_keys(job, **{name: {"accept_column_leakage": True} for name in hosts})
    is_shown = job.get("params", {}).get("partitions") == "shown"
    return job | {"accept_label_leakage": True} if is_shown else job


def for_few_customers(job):
    """A copy of the job, whose hosts take a table as small as tests have."""
    hosts = {name: party for name, party in job["parties"].items() if party["role"] == "host"}
    return with_keys(job, **{name: {"min_overlap": 1} | party for name, party in hosts.items()})


def split_job(frame, protocol, hosts=1, validation=None, **keys):
    """Deals the columns to bank, host1, …, or as `hosts` lists them. Hosts' rows are shuffled."""
    features = [name for name in frame if name not in ("id", "y", "w")]
    if isinstance(hosts, int):
        hosts = [list(own) for own in np.array_split(features, hosts + 1)[1:]]
    theirs = [name for own in hosts for name in own]
    guest = {"role": "guest", "data": frame.drop(columns=theirs), "id": "id", "label": "y"}
    if "w" in frame:
        guest["weight"] = "w"
    if validation is not None:
        guest["validation"] = guest["predict"] = validation.drop(columns=theirs)
        frame = pd.concat([frame, validation])
    parties = {"bank": guest}
    for number, own in enumerate(hosts, 1):
        shuffled = frame[["id", *own]].sample(frac=1, random_state=number)
        parties[f"host{number}"] = {"role": "host", "data": shuffled, "id": "id"}
    if protocol == PAIR:
        keys["coordinator"] = False
    if chosen := partitions(protocol):
        keys["params"] = chosen | keys.get("params", {})
    return {"protocol": protocol.partition("/")[0], "parties": parties, **keys}


def holdout(frame):
    """Every fifth row validates."""
    held = np.arange(len(frame)) % 5 == 0
    return frame[~held], frame[held]


def write_job(job, folder, kind="csv"):
    """Writes the frames as CSV or Parquet files beside job.yaml."""
    parties = {name: dict(party) for name, party in job.get("parties", {}).items()}
    for name, party in parties.items():
        for key, value in party.items():
            if isinstance(value, pd.DataFrame):
                party[key] = f"{name}_{key}.{kind}"
                getattr(value, f"to_{kind}")(folder / party[key], index=False)
    (folder / "job.yaml").write_text(yaml.safe_dump(job | {"parties": parties}, sort_keys=False))
    return folder / "job.yaml"


def public_frame(data_dir, name, hosts=("host",), identifier="id", label="y"):
    """A two-party data set, pooled: training rows, validation rows, and hosts' columns."""

    def read(party):
        frame = pd.read_csv(data_dir / "two-party" / f"{name}_hetero_{party}.csv")
        frame = frame.rename(columns={identifier: "id", label: "y"}).set_index("id")
        return frame if party == "guest" else frame.add_prefix(f"{party}_")

    parts = [read(host) for host in hosts]
    pooled = read("guest").join(parts).reset_index()
    held = pooled["id"] % 5 == 0
    return pooled[~held], pooled[held], [list(part) for part in parts]


def features(frame):
    return frame.drop(columns=["id", "y", "w"], errors="ignore")


def adult_frame(data_dir, hosts=1):
    """As `public_frame`. The hosts have age, workclass, race, sex and hours."""
    options = {"header": None, "skipinitialspace": True, "na_values": "?"}
    parts = [
        pd.read_csv(data_dir / f"uci/adult-{each}.csv", **options) for each in ("train", "test")
    ]
    pooled = pd.concat(parts, ignore_index=True)
    y = pooled.pop(14).str.startswith(">").astype(int)
    pooled = pooled.add_prefix("x").assign(id=np.arange(len(pooled)), y=y)
    columns = [list(each) for each in np.array_split(["x0", "x1", "x8", "x9", "x12"], hosts)]
    return pooled[: len(parts[0])], pooled[len(parts[0]) :], columns
