"""Groups on the command line."""

import numpy as np
import pandas as pd
import pytest

EVALUATE = "--bag sample --label dx --model mi-kernel --folds 3 --json"


@pytest.fixture
def noise(tmp_path):
    """Four samples of each of 40 patients, whose labels are coin tosses."""
    rng, patient = np.random.default_rng(0), np.arange(480) // 12
    table = pd.DataFrame(rng.normal(size=(40, 6))[patient] + rng.normal(0, 0.3, (480, 6)))
    table = table.add_prefix("x").assign(
        sample=np.arange(480) // 3, patient_id=patient, dx=rng.integers(2, size=40)[patient]
    )
    table.assign(room=table["sample"] % 2, bed=patient // 2).to_csv(tmp_path / "a.csv", index=False)


def test_noise_scores_as_noise_unless_groups_are_overruled(cli, noise):
    ran = cli(f"evaluate a.csv {EVALUATE} --drop patient_id")
    assert ran.json["accuracy"] < 0.7
    assert "share 'patient_id'" in ran.err
    assert cli(f"evaluate a.csv {EVALUATE} --group none").json["accuracy"] > 0.9


def test_groups_add_up_and_too_few_are_explained(cli, noise):
    facts = cli("inspect a.csv --bag sample --label dx --group bed --json").json
    assert (facts["groups"], facts["grouped_by"]) == (20, ["'patient_id'", "'bed'"])
    error = cli(f"evaluate a.csv {EVALUATE} --group room --group bed", status=1).err
    assert all(name in error.partition("Error")[2] for name in ("patient_id", "room", "bed"))


def test_prediction_needs_no_groups(cli, noise):
    cli("fit a.csv --bag sample --label dx --group bed --model mi-kernel -o m.bagwise")
    pd.read_csv("a.csv").drop(columns=["patient_id", "bed", "dx"]).to_csv("new.csv", index=False)
    assert cli("predict m.bagwise new.csv").out == cli("predict m.bagwise a.csv").out
