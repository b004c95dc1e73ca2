import json
import shlex
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from samples import planted_bags

from bagwise.cli.app import main


@dataclass
class Ran:
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command line in this process, in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        with pytest.raises(SystemExit) as ended:
            main(shlex.split(line))
        ran = Ran(*capsys.readouterr())
        assert (ended.value.code or 0) == status, ran.err
        return ran

    return run


@pytest.fixture
def cells(tmp_path):
    """`cells.csv`: shuffled rows of 40 samples. A tumour has one cell with a high `a`."""
    bags, y = planted_bags(40, width=3, shift=3.5)
    parts = [
        pd.DataFrame(bag.round(3), columns=list("abc")).assign(
            sample=f"{at:03}", diagnosis=["normal", "tumour"][label]
        )
        for at, (bag, label) in enumerate(zip(bags, y, strict=True))
    ]
    table = pd.concat(parts).sample(frac=1, random_state=np.random.RandomState(0))
    table.to_csv(tmp_path / "cells.csv", index=False)
    return table.reset_index(drop=True)
