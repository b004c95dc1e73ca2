"""How often the check of new bags marks ordinary bags or stops ordinary calls, and finds faults.

    python benchmarks/check.py DATA [SET ...]

DATA is the folder of public data that holds `benchmarks/`, `events/`, `slides/` and `nested/`.
"""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from measure import print_table
from sklearn.model_selection import KFold

import bagwise as bw
from bagwise.data.nodes import Numbers, Record, dense
from bagwise.preprocessing.check.findings import check_bags
from bagwise.preprocessing.check.profile import Profile
from bagwise.preprocessing.schema import Schema
from bagwise.training.workers import by_blocks

CALLS, SMALL_CALLS = 10, (3, 4, 5, 10, 30)
FAULTS = ("x1000", "/1000", "x100", "empty", "all x10", "encoder")


def real_tasks(root):
    """Yield each set's name and a function that gives its bags, and any natural subsets."""

    def table(path, bag, drop=(), most=None):
        frame = (pd.read_csv if path.endswith("csv") else pd.read_parquet)(root / path)
        frame = frame[frame[bag].isin(frame[bag].unique()[:most])]
        return bw.Bags.from_table(frame.drop(columns=list(drop)), bag), None

    def slides(organ):
        about = pd.read_csv(root / "slides" / organ / "slides.csv")
        with np.load(root / "slides" / organ / "features.npz") as file:
            arrays = [file[name.removesuffix(".svs")] for name in about["slide_id"]]
        return bw.Bags(np.vstack(arrays), np.cumsum([0, *map(len, arrays)])), about["site"].values

    def read(path, **options):
        data = bw.read(root / path, **options)
        return data.bags, data.y

    for name in bw.datasets.names():
        if name not in ("messidor", "birds", "winter_wren"):
            yield name, lambda name=name: ((data := bw.datasets.load(name)).bags, data.y)
    yield "cdnow", lambda: table("events/cdnow/purchases.csv", "customer_id")
    yield "baskets", lambda: table("events/grocery/baskets.parquet", "household_id")
    yield "lines", lambda: table("events/grocery/lines.parquet", "household_id", most=400)
    yield "loans", lambda: table("events/loans/transactions.parquet", "account_id")
    yield "hdfs", lambda: table("events/hdfs.parquet", "block", ["anomaly"])
    yield "molecules", lambda: table("molecules/fragments.parquet", "molecule", ["activity"])
    yield "rentals", lambda: table("tables/rentals.csv", "neighbourhood", ["Unnamed: 0"])
    yield "kidney", lambda: slides("kidney")
    yield "lung", lambda: slides("lung")
    yield "nested-molecules", lambda: read("nested/mutagenesis/data.json", label="mutagenic")
    yield "recipes", lambda: read("nested/recipes.jsonl", label="cuisine")
    yield "urls", lambda: read("nested/urls.csv", label="label", single=True, drop="split")
    yield "zeek", lambda: read("nested/zeek/http.jsonl")


def spoil(bags, fault, rng):
    """Return the bags with a fault in their numbers, or `None` if they cannot have it."""
    child = bags.root.child
    numbers = child.numbers if type(child) is Record else child
    if not isinstance(numbers, Numbers) or not numbers.width or numbers.width > 2000:
        return None
    values = dense(numbers.values).astype(np.float64)
    varied = np.flatnonzero(((values != 0).mean(axis=0) > 0.5) & (np.nanstd(values, axis=0) > 0))
    varied = [at for at in varied if not (numbers.names and numbers.names[at].endswith("_id"))]
    if fault.startswith("all x"):
        values *= int(fault.removeprefix("all x"))
    elif fault == "encoder" and len(varied) >= 16:
        values = values @ np.linalg.qr(rng.normal(size=(numbers.width,) * 2))[0]
    elif fault != "encoder" and varied:
        factor = {"x1000": 1000, "/1000": 0.001, "x100": 100, "empty": np.nan}[fault]
        values[:, rng.choice(varied)] *= factor
    else:
        return None
    numbers = replace(numbers, values=values)
    return bags.with_instances(
        replace(child, numbers=numbers) if type(child) is Record else numbers
    )


def measure(bags, subsets):
    """Count what the check does on five folds, and on each class or site that is held out."""
    counts, rng = Counter(), np.random.default_rng(0)

    def checker(train):
        schema = Schema.fit(bags.take(train))
        profile = Profile.fit(schema, bags, train, by_blocks)
        return lambda new, marks=False: check_bags(schema, profile, new, by_blocks, marks=marks)

    def count(what, found):
        counts[what] += bool(found.stops)
        counts[f"{what} calls"] += 1

    for train, test in KFold(5, shuffle=True, random_state=0).split(bags.ids):
        check, new = checker(train), bags.take(test)
        found = check(new, marks=True)
        counts.update(bags=len(test), marked=len(found.table()), refused=found.unusable.sum())
        count("ordinary", found)
        for size in np.repeat(SMALL_CALLS, CALLS):
            count("ordinary", check(new.take(rng.permutation(len(test))[:size])))
        for value in () if subsets is None else np.unique(subsets[test]):
            count("ordinary", check(new[subsets[test] == value]))
        if (spoilt := spoil(new[:200], "all x1000", rng)) is not None:
            counts["one bag"] += sum(len(check(spoilt[[at]], True).table()) for at in range(5))
            counts["one bag calls"] += 5
        for fault in FAULTS * 2:
            if (spoilt := spoil(new[:200], fault, rng)) is not None:
                count(fault, check(spoilt))
    if subsets is not None and len(sites := np.unique(subsets)) > 25:
        for some in np.array_split(rng.permutation(sites), 5):
            check = checker(np.flatnonzero(~np.isin(subsets, some)))
            for site in some:
                found = check(bags[subsets == site], marks=True)
                count("new site", found)
                counts["new site marked"] += len(found.table())
    return counts


def main(root, *wanted):
    families = {}
    for name, load in real_tasks(Path(root)):
        if not wanted or name.startswith(wanted):
            family = "newsgroups" if name.startswith("news") else name
            family = "web" if name.startswith("web") else family
            families.setdefault(family, Counter()).update(measure(*load()))
    families["all"] = sum(families.values(), Counter())
    kinds = ("ordinary", "new site", *FAULTS, "one bag")
    rows = [
        [name, f"{c['bags']:,}", f"{c['marked'] / c['bags']:.2%}", c["refused"]]
        + [f"{c[kind]}/{c[f'{kind} calls']}" if c[f"{kind} calls"] else "" for kind in kinds]
        for name, c in families.items()
    ]
    print_table(["set", "bags", "marked", "refused", *kinds], rows)
    print(f"Marked among the slides of new sites: {families['all']['new site marked']}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
