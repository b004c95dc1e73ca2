"""The check of new bags, through models that are quick to fit."""

import h5py
import numpy as np
import pandas as pd
import pytest
from every_estimator import named
from samples import planted_bags, varied_records
from scipy import sparse
from sklearn.model_selection import cross_val_score
from slide_samples import write_h5

import bagwise as bw
from bagwise.io.formats.slide_files import SlideFile
from bagwise.persistence.codec import Encoder


def fit(bags):
    return bw.BagEmbedder("mean", random_state=0).fit(bags)


def visits(count=120, seed=0, start="2023-01-01", rows=5):
    rng, size = np.random.default_rng(seed), count * rows
    when = pd.Timestamp(start) + pd.to_timedelta(rng.integers(60, size=size), "D")
    return pd.DataFrame(
        {
            "bag": np.arange(count).repeat(rows),
            "amount": rng.lognormal(3, 0.7, size),
            "heat": rng.normal(37, 0.5, size),
            "ward": rng.choice(["east", "west", "north"], size),
            "when": when,
            "month": when.month,
            "year": when.year,
        }
    )


def table(frame):
    return bw.Bags.from_table(frame, "bag")


def records(frame):
    frame = frame.astype({"when": str})
    return [
        {"visits": rows.drop(columns="bag").to_dict("records")} for _, rows in frame.groupby("bag")
    ]


shapes = pytest.mark.parametrize("shape", [table, records])
FAULTS = {
    "larger unit": ("amount", lambda column: column * 100),
    "smaller unit": ("amount", lambda column: column / 1000),
    "fahrenheit": ("heat", lambda column: column * 1.8 + 32),
    "offset": ("heat", lambda column: column + 5),
    "empty numbers": ("heat", lambda column: np.nan),
    "empty words": ("ward", lambda column: None),
    "empty dates": ("when", lambda column: ""),
    "other codes": ("ward", lambda column: column.str[0]),
}


@shapes
@pytest.mark.parametrize("sentinels", [False, True])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_call_far_from_training_is_stopped_and_its_column_named(shape, fault, sentinels):
    known, new, (name, spoil) = visits(), visits(50, seed=1), FAULTS[fault]
    if sentinels:
        known.loc[::70, ["amount", "heat"]] = np.tile([-9999, 99999999, 1e20], 3)[:, None] * [1, 1]
    model = fit(shape(known))
    assert model.check(shape(new)).empty
    bags = shape(new.assign(**{name: spoil(new[name])}))
    with pytest.raises(bw.InputError, match=rf"of 50 bags .* in '(visits\.)?{name}'\. Is"):
        model.transform(bags)
    assert model.check(bags)["problem"].str.contains(name).sum() > 25
    with bw.forcing():
        assert len(model.transform(bags)) == 50


@shapes
@pytest.mark.parametrize("count", [1, 2, 3, 50])
def test_one_fraud_is_predicted_and_marked(shape, count):
    model, new = fit(shape(visits())), visits(count, seed=1)
    new.loc[1, "amount"] = 50_000
    assert len(model.transform(shape(new))) == count
    (problem,) = model.check(shape(new))["problem"]
    assert "amount" in problem


def test_three_bags_in_another_unit_stop_a_call_and_two_do_not():
    model, new = fit(table(visits())), visits(3, seed=1)
    new["heat"] *= 1000
    assert len(model.transform(table(new)[:2])) == len(model.check(table(new)[:2])) == 2
    with pytest.raises(bw.InputError, match="3 of 3 bags"):
        model.transform(table(new))


def test_a_call_of_only_a_rare_class_is_ordinary():
    known, new = visits(300), visits(20, seed=1)
    known.loc[::200, "amount"] = new.loc[::5, "amount"] = 1e6
    assert len(fit(table(known)).transform(table(new))) == 20


@shapes
def test_later_dates_and_one_new_category_are_ordinary(shape):
    model = fit(shape(visits(start="2022-11-01")))
    assert model.check(shape(visits(seed=1, start="2031-01-01").assign(ward="south"))).empty


def test_later_unix_times_are_ordinary_but_another_unit_of_time_is_not():
    def log(start, unit):
        rng = np.random.default_rng(0)
        columns = {"seen": start + rng.uniform(0, 1e4, 300), "wait_time": rng.gamma(4, unit, 300)}
        return table(pd.DataFrame(columns | {"bag": np.arange(300) // 3}))

    model = fit(log(1.7e9, 1))
    assert model.check(log(1.8e9, 1)).empty
    with pytest.raises(bw.InputError, match=r"in 'wait_time'\."):
        model.transform(log(1.8e9, 1000))


@pytest.mark.parametrize(
    "blank", [{}, {"foo": 1}, {"kind": None, "note": ""}, {"parts": [{"x": 1}]}]
)
def test_a_record_without_the_models_fields_is_refused_unless_training_had_one(blank):
    known = varied_records()[0]
    with pytest.raises(bw.InputError, match="Bag '1': no usable value"):
        fit(known).transform([known[0], blank])
    had = {"parts": []} if "parts" in blank else {}
    assert len(fit([*known, had]).transform([known[0], blank])) == 2


def test_a_column_that_the_model_ignores_is_no_usable_value():
    frame = visits().assign(row_id=np.arange(600))
    model = fit(table(frame))
    assert "row_id" in model.schema_.left_out
    frame = frame.mask(
        (frame["bag"] == 7).to_numpy()[:, None] & ~frame.columns.isin(["bag", "row_id"])
    )
    with pytest.raises(bw.InputError, match="Bag '7': no usable value"):
        model.transform(table(frame))


def test_one_value_anywhere_in_a_bag_is_enough():
    bag = np.full((5000, 6), np.nan)
    bag[17, 3] = 1
    assert len(fit(planted_bags()[0]).transform([bag])) == 1


def test_zeros_are_values_in_counts():
    rng = np.random.default_rng(0)
    bags = [rng.poisson(0.7, (1, 5)) + np.eye(5)[at % 5] for at in range(100)]
    assert fit(bags).check([np.zeros((1, 5))]).empty


def test_sparse_bags_in_another_unit_are_stopped():
    bags = [sparse.random_array((6, 500), density=0.03, rng=seed).ceil() for seed in range(80)]
    model = fit(bags[:60])
    assert model.check([*bags[60:], bags[0] * 0])["problem"].str.contains("usable").sum() == 0
    with pytest.raises(bw.InputError, match="non-zero values"):
        model.transform([bag * 1000 for bag in bags[60:]])


def test_another_encoder_with_the_same_range_of_values_is_stopped():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(5, 48))
    bags = [(rng.normal(size=5) + rng.normal(size=(20, 5))) @ mixing for _ in range(130)]
    model, order = fit(bags[:100]), rng.permutation(48)
    assert model.check(bags[100:]).empty
    with pytest.warns(UserWarning, match="'20', '21'.*unlike the training bags"):
        model.transform(bags[100:120] + [bag[:, order] for bag in bags[120:]])
    with pytest.raises(bw.InputError, match="encoder"):
        model.transform([bag[:, order] for bag in bags[100:]])


def test_the_profile_holds_no_value_of_any_bag():
    rows = np.random.default_rng(0).normal(size=(41, 1, 20)).astype(np.float32)
    encoder = Encoder()
    encoder.encode(fit(list(rows)).profile_)
    stored = np.concatenate([array.ravel() for array in encoder.arrays.values()])
    assert len(stored) > 100
    assert not np.isin(stored, rows).any()


def test_a_model_without_a_profile_still_refuses_unusable_bags():
    bags = planted_bags()[0]
    model = fit(bags)
    del model.profile_
    found = model.check([bags[0] * factor for factor in (1, np.nan, 0, 1e3)])
    assert found.index.tolist() == [1, 2]


def test_cross_validation_scores_every_bag_and_notes_the_unusable_one():
    bags, y = planted_bags()
    bags[3], bags[8] = bags[3] * np.nan, bags[8] * 1e5
    result = bw.cross_validate(named("mi-kernel"), bags, y, cv=4)
    assert len(result.predictions) == 40
    assert "Bag '3': no usable value" in result.notes[-1]
    assert "Bag '8': unlike" in result.notes[-1]
    assert np.isfinite(cross_val_score(named("mi-kernel"), bags, y, cv=4)).all()


def write_slides(folder, encoders, place="features", key="encoder"):
    rng = np.random.default_rng(0)
    for at, encoder in enumerate(encoders):
        write_h5(folder / f"s{at}.h5", rng.normal(size=(300, 8)))
        with h5py.File(folder / f"s{at}.h5", "a") as file:
            if encoder:
                file[place].attrs[key] = encoder
    return bw.read(folder).bags


@pytest.mark.parametrize("where", [("features", "encoder"), ("/", "extractor")])
def test_another_encoders_name_stops_the_call(tmp_path, where):
    model = fit(write_slides(tmp_path / "known", ["uni-0a1b2c3d"] * 8, *where))
    same = write_slides(tmp_path / "same", ["UNI", np.bytes_("uni-99999999"), None], *where)
    assert model.check(same).empty
    mixed = write_slides(tmp_path / "mixed", ["uni", "uni", "conch"], *where)
    with pytest.raises(bw.InputError, match=r"'s2': from the encoder 'conch'.*training.*'uni'"):
        model.transform(mixed)
    with pytest.raises(bw.InputError, match=r"'s2': from the encoder 'conch'.*other slides"):
        fit(write_slides(tmp_path / "unnamed", [None] * 8)).transform(mixed)
    with pytest.raises(bw.InputError, match="several encoders: 'conch', 'uni'"):
        fit(mixed)


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_blank_slides_are_found_without_a_second_reading(tmp_path, monkeypatch, compression):
    model, values = fit(write_slides(tmp_path / "known", [None] * 8)), np.zeros((9000, 8), "f2")
    write_h5(tmp_path / "new" / "zeros.h5", values, compression=compression)
    write_h5(tmp_path / "new" / "nan.h5", values * np.nan, compression=compression)
    write_h5(tmp_path / "new" / "none.h5", values[:0])
    values[:8000] = np.random.default_rng(1).normal(size=(8000, 8))
    write_h5(tmp_path / "new" / "padded.h5", values, compression=compression)
    rows, read = [], SlideFile.read
    monkeypatch.setattr(
        SlideFile, "read", lambda *given: rows.append(len(given[2])) or read(*given)
    )
    assert model.check(bw.read(tmp_path / "new").bags)["bag"].tolist() == ["nan", "none", "zeros"]
    assert sum(rows) < 10
