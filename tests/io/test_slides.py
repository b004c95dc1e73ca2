import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from slide_samples import coords_of, slides, write_cohort, write_h5

import bagwise as bw

FEATURES, TABLE = slides()
LAYOUTS = ["clam", "pt", "trident", "stamp", "npy", "trident-pt", "trident-job", "slideflow"]
LAYOUTS += ["torchmil", "torchmil-h5"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_tools_output_is_read_as_it_is(layout, tmp_path):
    folder, options = write_cohort(tmp_path, layout, FEATURES, TABLE)
    data = bw.read(folder, **options)
    assert data.bags.ids.tolist() == list(FEATURES)
    assert data.y.tolist() == TABLE["label"].tolist()
    assert data.groups.tolist() == TABLE["case_id"].tolist()
    bags, rows = pickle.loads(pickle.dumps(data.bags)), np.array([0, 3, 4, 19])
    for at, x in enumerate(FEATURES.values()):
        assert_array_equal(bags[at], x)
        assert_array_equal(bags.piece(at, 5, 11).values, x[5:11])
        assert_array_equal(bags.subsets(np.array([at]), [rows]).values, x[rows])
        if layout not in ("pt", "npy"):
            assert_array_equal(data.coords[at], coords_of(x))
    assert (data.coords is None) == (layout in ("pt", "npy"))


@pytest.mark.parametrize(
    ("layout", "patient", "slide"),
    [("clam", "case_id", "slide_id"), ("stamp", "patient", "filename")],
)
def test_a_patients_slides_form_one_bag(layout, patient, slide, tmp_path):
    folder, options = write_cohort(tmp_path, layout, FEATURES, TABLE)
    data, (first, second) = bw.read(folder, bag=patient, **options), list(FEATURES.values())[2:4]
    assert data.bags.ids.tolist() == [f"p{at}" for at in range(8)]
    assert data.y.tolist() == ["normal", "tumour"] * 4
    assert data.parts[1] == [("002.v1", len(first)), ("003.v1", len(second))]
    both, rows = (
        np.vstack([first, second]),
        np.array([1, len(first) - 1, len(first), len(first) + 5]),
    )
    assert_array_equal(data.bags.piece(1, 9, len(first) + 3).values, both[9 : len(first) + 3])
    assert_array_equal(data.bags.subsets(np.array([1]), [rows]).values, both[rows])
    assert_array_equal(data.coords[1], np.vstack([coords_of(first), coords_of(second)]))
    nested = bw.read(folder, bag=[patient, slide], **options)
    assert nested.bags[1] == [first.tolist(), second.tolist()]
    model = bw.RIEClassifier(steps=60, random_state=0).fit(nested.bags, nested.y)
    assert model.score(nested.bags, nested.y) == 1


def test_slides_and_rows_that_match_nothing_are_named(tmp_path):
    table = TABLE.assign(slide_id=TABLE["slide_id"] + ".svs", patient_age=50).iloc[1:]
    folder, options = write_cohort(tmp_path, "npy", dict(list(FEATURES.items())[:-1]), table)
    data = bw.read(folder, **options)
    assert data.y.tolist() == [None, *TABLE["label"][1:-1]]
    assert data.groups[:3].tolist() == ["000.v1", "p0", "p1"]
    assert "'015.v1" in " ".join(data.notes)
    assert "'000.v1'" in " ".join(data.notes)


@pytest.mark.parametrize("shape", [(0,), (0, 8)])
def test_an_empty_slide_is_an_empty_bag(shape, tmp_path):
    folder, options = write_cohort(tmp_path, "trident", FEATURES, TABLE)
    with h5py.File(folder / "000.v1.h5", "w") as file:
        file["features"], file["coords"] = np.zeros(shape), np.zeros(shape[:1])
    data = bw.read(folder, **options)
    assert (data.bags.sizes[0], data.coords[0].shape) == (0, (0, 2))
    model = bw.RIEClassifier(steps=20, max_instances=30, random_state=0).fit(data.bags, data.y)
    assert np.isfinite(model.predict_proba(data.bags)).all()
    assert model.predict_instances(data.bags)[0].shape == (0, 2)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_damaged_file_is_named_at_once(layout, tmp_path):
    folder, options = write_cohort(tmp_path, layout, FEATURES, TABLE)
    for path in folder.rglob("003.v1.*"):
        path.write_bytes(
            path.read_bytes()[:-300] if "patches" not in path.parts else path.read_bytes()
        )
    for path in folder.rglob("007.v1.*"):
        path.write_bytes(b"" if "patches" not in path.parts else path.read_bytes())
    with pytest.raises(bw.InputError, match=r"(?s)003\.v1.*damaged.*007\.v1"):
        bw.read(folder, **options)


def test_wrong_files_are_named(tmp_path):
    folder, options = write_cohort(tmp_path, "trident", FEATURES, TABLE)
    for x, message in [
        (np.zeros((3, 5)), r"8 features a patch, but not .*004.v1.h5 \(5\)"),
        (None, "004.v1.h5 holds the coordinates of patches but no features"),
        (np.zeros(8), "one vector for a whole slide: .*004.v1.h5"),
        (np.zeros((2, 3, 8)), r"004.v1.h5 holds float64 of shape \(2, 3, 8\)"),
    ]:
        write_h5(folder / "004.v1.h5", x)
        with pytest.raises(bw.InputError, match=message):
            bw.read(folder, **options)
    write_h5(folder / "004.v1.h5", np.full((3, 8), np.inf, np.float16))
    bags = bw.read(folder, **options).bags
    with pytest.raises(bw.InputError, match=r"Bag '004.v1' has an infinite value"):
        bags.load()
    (folder / "004.v1.h5").unlink()
    with pytest.raises(bw.InputError, match=r"004.v1.h5 is missing"):
        bags.load()
    write_h5(folder / "other" / "005.v1.h5", np.zeros((3, 8)))
    with pytest.raises(bw.InputError, match="more than once"):
        bw.read(folder, **options)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_opening_a_slide_runs_no_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.save(Trap(), "a.pt")
    np.save("b.npy", np.array([[Trap()]]))
    with pytest.raises(bw.InputError, match=r"(?s)a.pt .*could run code.*b.npy"):
        bw.read(tmp_path)
    for array in (np.array([[Trap()]]), np.array([["a"]])):
        torch.save(array, "a.pt")
        with pytest.raises(bw.InputError, match=r"a.pt .*does not hold numbers"):
            bw.read("a.pt")
    assert not Path("sprung").exists()


def test_clams_patch_file_is_explained(shared_data):
    with pytest.raises(bw.InputError, match="patching step"):
        bw.read(shared_data / "formats" / "clam_coords")


def test_joined_slides_share_one_group_however_it_is_spelt(tmp_path):
    features, table = slides(4)
    table = table.assign(
        case_id=list("ppqq"), label=[0, 0, 1, 1], site=["Ulm", "ULM", "Pau", "Pau"]
    )
    folder, _ = write_cohort(tmp_path, "npy", features, table)
    options = {"bag": "case_id", "label": "label", "group": "site"}
    assert bw.read(folder, labels=table, **options).groups.tolist() == ["Ulm", "Pau"]
    with pytest.raises(bw.InputError, match="'q' are in more than one group"):
        bw.read(folder, labels=table.assign(site=list("aaab")), **options)
