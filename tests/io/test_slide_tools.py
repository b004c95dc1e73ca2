"""What TRIDENT, STAMP, torchmil and Slideflow write beside plain files of patch features."""

import zipfile
from types import SimpleNamespace

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_array_equal
from slide_samples import coords_of, slides, write_cohort, write_h5, write_torchmil

import bagwise as bw
from bagwise.io.formats import slide_files

FEATURES, TABLE = slides(4)
X = FEATURES["000.v1"]


def damage(content, rng):
    """Cut the bytes, repeat some, or overwrite one, most often within a header."""
    at, end = sorted(rng.integers(min(len(content), rng.choice([150, 10**6])), size=2))
    return [
        content[:at],
        content[:at] + content[end:],
        content[:end] + content[at:],
        content[:at] + rng.bytes(1) + content[at + 1 :],
    ][rng.integers(4)]


def write_slides(folder, names):
    """Write slides whose values are their positions among `names`."""
    for at, name in enumerate(names):
        write_h5(folder / f"{name}.h5", np.full((3, 2), float(at)), "patch_embeddings")


def test_an_array_that_numpy_1_pickled_is_read_and_so_is_an_empty_one(tmp_path):
    torch.save(X[:0], tmp_path / "a.pt")
    torch.save(X, tmp_path / "new")
    with zipfile.ZipFile(tmp_path / "new") as new, zipfile.ZipFile(tmp_path / "b.pt", "w") as old:
        for name in new.namelist():
            old.writestr(name, new.read(name).replace(b"numpy._core", b"numpy.core"))
    bags = bw.read(tmp_path).bags
    assert bags.sizes.tolist() == [0, len(X)]
    assert_array_equal(bags[1], X)


@pytest.mark.parametrize(("free", "decodings"), [(2**30, 1), (0, 3)])
def test_a_pickled_array_is_decoded_once_if_there_is_space(free, decodings, tmp_path, monkeypatch):
    torch.save(X, tmp_path / "a.pt")
    bags, calls, load = bw.read(tmp_path).bags, [], slide_files.load_pt
    monkeypatch.setattr(slide_files, "load_pt", lambda path: calls.append(path) or load(path))
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=free))
    for start in range(3):
        assert_array_equal(bags.piece(0, start, 9).values, X[start:9])
    assert len(calls) == decodings


def test_a_slide_level_vector_is_a_bag_of_one(tmp_path):
    features, table = slides()
    folder, options = write_cohort(tmp_path, "trident-job", features, table)
    data = bw.read(next(folder.glob("*/slide_features_titan")), **options)
    assert_array_equal(data.bags.load().values, [x[0, :5] for x in features.values()])
    assert (set(data.bags.sizes), data.coords) == ({1}, None)
    model = bw.RIEClassifier(steps=100, random_state=0).fit(data.bags, data.y)
    assert model.score(data.bags, data.y) == 1


def test_a_vector_is_read_from_every_kind_of_file(tmp_path):
    np.save(tmp_path / "a.npy", X[0])
    torch.save(X[1], tmp_path / "b.pt")
    torch.save(torch.from_numpy(X[2]), tmp_path / "c.pt")
    write_h5(tmp_path / "d.h5", X[3], "feats", compression="gzip")
    bags = bw.read(tmp_path).bags
    assert_array_equal(bags.load().values, X[:4])
    assert_array_equal(bags.subsets(np.arange(4), [np.array([0])] * 4).values, X[:4])


def test_stamps_slide_level_features_give_way_to_its_patches(tmp_path):
    write_slides(tmp_path / "uni", "ab")
    for name in "ab":
        write_h5(tmp_path / "cobra" / f"{name}.h5", X[:1], "feats")
        with h5py.File(tmp_path / "cobra" / f"{name}.h5", "a") as file:
            file.attrs["feat_type"] = "slide"
    assert bw.read(tmp_path).bags.sizes.tolist() == [3, 3]


def test_a_job_with_two_encoders_is_refused(tmp_path):
    write_slides(tmp_path, ["features_uni/a", "features_conch/a"])
    for labels in (None, pd.DataFrame({"slide": ["a.svs"], "label": [1]})):
        with pytest.raises(bw.InputError, match=r"more than once.*folder of one set"):
            bw.read(tmp_path, labels=labels)


@pytest.mark.parametrize("spelling", ["{}.h5", "./{}.h5", "/old/place/{}.svs", "{}"])
@pytest.mark.parametrize("slash", ["/", "\\"])
def test_slides_of_one_name_are_told_apart_by_their_paths(spelling, slash, tmp_path):
    write_slides(tmp_path, ["p1/HE", "p1/IHC", "p2/HE", "p3/HE"])
    paths = [
        spelling.format(name).replace("/", slash)
        for name in ("p9/IHC", "p2/HE", "p9/HE", "p1/IHC", "p1/HE")
    ]
    table = pd.DataFrame({"PATIENT": list("zbzaa"), "FILENAME": paths})
    clinic = pd.DataFrame({"PATIENT": list("abz"), "label": list("ABZ")})
    data = bw.read(tmp_path, slides=table, labels=clinic)
    found = {name: (data.bags[at][0, 0], data.y[at]) for at, name in enumerate(data.bags.ids)}
    assert found == {"p1/HE": (0, "A"), "p1/IHC": (1, "A"), "p2/HE": (2, "B"), "p3/HE": (3, None)}
    assert "2 slide(s) in the DataFrame have no file" in data.notes[0]
    assert "1 slide(s) are not in the DataFrame: 'p3/HE'" in data.notes[1]
    assert bw.read(tmp_path).bags.ids.tolist() == data.bags.ids.tolist()


@pytest.mark.parametrize(
    ("in_file", "in_table"),
    [
        *[("", end) for end in (".ome.tiff", ".QPTIFF", ".ome.zarr/", ".svs.h5", ".scanner")],
        *[(".ome", ".ome.tiff"), (".ome", ""), (".svs", ""), (".svs", ".svs")],
    ],
)
def test_ids_may_have_any_image_ending(in_file, in_table, tmp_path):
    write_slides(tmp_path, [name + in_file for name in FEATURES])
    table = TABLE.assign(slide_id=TABLE["slide_id"] + in_table)[::-1]
    assert bw.read(tmp_path, labels=table, label="label").y.tolist() == TABLE["label"].tolist()


def test_a_stain_is_not_an_ending(tmp_path):
    write_slides(tmp_path, ["a", "b.HE"])
    table = pd.DataFrame({"slide": ["a.HE", "b.HE"], "label": [0, 1]})
    assert bw.read(tmp_path, labels=table).y.tolist() == [None, 1]


def test_a_slide_that_the_table_lacks_is_not_the_patient_of_its_number(tmp_path):
    write_slides(tmp_path, "123")
    table = pd.DataFrame({"PATIENT": [3, 4], "FILENAME": ["1.h5", "2.h5"]})
    clinic = pd.DataFrame({"PATIENT": [3, 4], "label": [0, 1]})
    assert bw.read(tmp_path, slides=table, labels=clinic).y.tolist() == [0, 1, None]


@pytest.mark.parametrize("layout", ["torchmil", "torchmil-h5"])
@pytest.mark.parametrize("inner", ["", "patches_512/features", "patches_512/features/features_UNI"])
def test_torchmils_labels_and_coordinates_need_no_table(layout, inner, tmp_path):
    folder, _ = write_cohort(tmp_path, layout, FEATURES, TABLE)
    data = bw.read(folder / inner)
    assert data.y.tolist() == [0, 0, 1, 1]
    assert_array_equal(data.coords[0], coords_of(X))
    assert bw.read(folder / inner, **data.options, for_model=True).y.tolist() == [0, 0, 1, 1]


def test_torchmils_labels_combine_with_tables_of_splits_and_patients(tmp_path):
    folder, _ = write_cohort(tmp_path, "torchmil", FEATURES, TABLE)
    splits = pd.DataFrame({"bag_name": list(FEATURES), "split": ["train", "test"] * 2})
    data = bw.read(folder, labels=splits[::-1], split="split")
    assert (data.y.tolist(), data.split.tolist()) == ([0, 0, 1, 1], ["train", "test"] * 2)
    assert bw.read(folder, labels=splits).y.tolist() == [0, 0, 1, 1]
    with pytest.raises(bw.InputError, match=r"are not in the DataFrame: '000\.v1'"):
        bw.read(folder, labels=splits[1:], split="split")
    patients = TABLE[["case_id", "slide_id"]]
    assert bw.read(folder, slides=patients).groups.tolist() == TABLE["case_id"].tolist()
    assert bw.read(folder, slides=patients, bag="case_id").y.tolist() == [0, 1]


def test_a_label_file_may_hold_several_labels_or_be_absent(tmp_path):
    for name, label in (("a", [0, 1]), ("b", [1.0, 1.0]), ("c", [1])):
        write_torchmil(tmp_path, f"{name}.npy", X, label)
    with pytest.raises(bw.InputError, match=r"c\.npy holds 1 label"):
        bw.read(tmp_path)
    assert bw.read(tmp_path / "features").y is None
    (tmp_path / "labels" / "c.npy").unlink()
    assert_array_equal(bw.read(tmp_path).y, [[0, 1], [1, 1], [np.nan, np.nan]])


def test_coordinates_of_other_patches_are_refused(tmp_path):
    torch.save(torch.from_numpy(X), tmp_path / "a.pt")
    np.savez(tmp_path / "a.index", coords_of(X[:2]))
    with pytest.raises(bw.InputError, match=r"but 2 coordinates in .*a\.index\.npz"):
        bw.read(tmp_path)


def test_coordinates_that_declare_too_much_are_not_read(tmp_path, monkeypatch):
    monkeypatch.setattr("bagwise.io.formats.slide_files._MOST_COORDS_BYTES", 100)
    folder, _ = write_cohort(tmp_path, "slideflow", FEATURES, TABLE)
    with pytest.raises(bw.InputError, match="declares an array"):
        bw.read(folder)


@pytest.mark.parametrize("layout", ["trident-pt", "slideflow", "torchmil", "torchmil-h5"])
def test_a_damaged_file_gives_bags_or_an_error_that_names_it(layout, tmp_path):
    folder, _ = write_cohort(tmp_path, layout, *slides(2, sizes=(2, 4)))
    files = {file: file.read_bytes() for file in sorted(folder.rglob("*.v1*"))}
    rng, refused = np.random.default_rng(0), 0
    for file, content in list(files.items()) * 25:
        file.write_bytes(damage(content, rng))
        try:
            data = bw.read(folder)
            assert len(data.bags.load()) == len(list(data.coords)) == 2
        except bw.InputError as error:
            assert file.name[:6] in str(error)
            refused += 1
        file.write_bytes(content)
    assert refused >= 30


def test_slides_nested_in_patients_keep_their_encoders(tmp_path):
    features, table = slides()
    folder, options = write_cohort(tmp_path, "trident", features, table)

    def read(encoder, pattern):
        for path in folder.glob(pattern):
            with h5py.File(path, "a") as file:
                file["features"].attrs["encoder"] = encoder
        return bw.read(folder, bag=["case_id", "slide_id"], **options)

    data = read("uni", "*.h5")
    model = bw.RIEClassifier(steps=5, random_state=0).fit(data.bags, data.y)
    with pytest.raises(bw.InputError, match="several encoders"):
        bw.RIEClassifier(steps=5).fit(read("conch", "002*").bags, data.y)
    with pytest.raises(bw.InputError, match=r"from the encoder 'conch'.*training.*'uni'"):
        model.predict(read("conch", "*.h5").bags[2:])
