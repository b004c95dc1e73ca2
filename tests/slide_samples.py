"""Small generated cohorts, laid out as each tool lays them out."""

import h5py
import numpy as np
import pandas as pd
import torch


def slides(count=16, width=8, sizes=(20, 60), share=0.2):
    """Features by slide id, and a table. Two slides to a patient; every other patient is ill."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"slide_id": [f"{at:03}.v1" for at in range(count)]})
    table.insert(0, "case_id", [f"p{at // 2}" for at in range(count)])
    table["label"] = np.array(["normal", "tumour"])[np.arange(count) // 2 % 2]
    features = {}
    for row in table.itertuples():
        x = rng.normal(size=(rng.integers(*sizes), width)).astype(np.float16).astype(np.float32)
        if row.label == "tumour":
            x[: max(1, int(share * len(x))), 0] = 8
        features[row.slide_id] = x
    return features, table


def coords_of(x):
    return 256 * np.column_stack(np.divmod(np.arange(len(x)), 7))


def write_h5(path, x, name="features", **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        if x is not None:
            file.create_dataset(name, data=x, **options)
        file["coords"] = coords_of(range(3) if x is None else x)


def write_trident(folder, name, x, at, as_pt):
    for inner, features in (("patches", None), ("slide_features_titan", x[0, :5])):
        (folder / inner).mkdir(parents=True, exist_ok=True)
        ending = "_patches.h5" if features is None else ".h5"
        with h5py.File(folder / inner / f"{name}{ending}", "w") as file:
            file["coords"] = coords_of(x)
            if features is not None:
                file["features"] = features
    (folder / "features_conch").mkdir(exist_ok=True)
    if as_pt:
        array = np.asarray(x, ["f4", "f2", ">f4"][at % 3], order="CF"[at % 2])
        torch.save(array, folder / "features_conch" / f"{name}.pt")
    else:
        write_h5(folder / "features_conch" / f"{name}.h5", x)


def write_torchmil(folder, name, x, label):
    arrays = {"features/features_UNI": x, "labels": label, "coords": coords_of(x)}
    for inner, array in (arrays | {"patch_labels": np.zeros(len(x))}).items():
        (folder / inner).mkdir(parents=True, exist_ok=True)
        if name.endswith(".npy"):
            np.save(folder / inner / name, array)
        else:
            with h5py.File(folder / inner / name, "w") as file:
                file[inner.split("/")[0]] = array


def write_cohort(root, layout, features, table):
    """Returns the folder, and the keywords of `read` that give its labels."""
    folder = root / "cohort"
    (folder / "pt_files").mkdir(parents=True)
    for at, (name, x) in enumerate(features.items()):
        if layout == "clam":
            write_h5(
                folder / "h5_files" / f"{name}.h5",
                x,
                chunks=(1, x.shape[1]),
                maxshape=(None, x.shape[1]),
            )
            write_h5(folder / "patches" / f"{name}.h5", None)
        if layout in ("clam", "pt"):
            torch.save(torch.from_numpy(x), folder / "pt_files" / f"{name}.pt")
        elif layout == "trident":
            write_h5(folder / f"{name}.h5", x.astype([">f4", "f8"][at % 2]))
        elif layout == "stamp":
            write_h5(
                folder / f"site{at % 2}" / f"{name}.h5",
                x.astype(np.float16),
                "feats",
                compression="gzip",
            )
        elif layout == "npy":
            np.save(folder / f"{name}.npy", np.asarray(x, order="CF"[at % 2]))
        elif layout in ("trident-pt", "trident-job"):
            write_trident(folder / "20x_256px_0px_overlap", name, x, at, layout == "trident-pt")
        elif layout == "slideflow":
            torch.save(torch.from_numpy(x), folder / f"{name}.pt")
            [np.savez, np.save][at % 2](folder / f"{name}.index", coords_of(x))
        elif layout in ("torchmil", "torchmil-h5"):
            ending = ".npy" if layout == "torchmil" else ".h5"
            write_torchmil(folder / "patches_512", name + ending, x, [at // 2 % 2])
    options = {"labels": str(root / "labels.csv"), "label": "label"}
    if layout == "stamp":
        names = [f"site{at % 2}/{name}.h5" for at, name in enumerate(table["slide_id"])]
        pd.DataFrame({"PATIENT": table["case_id"], "FILENAME": names}).to_csv(
            root / "s.csv", index=False
        )
        table = table[["case_id", "label"]].drop_duplicates().rename(columns={"case_id": "PATIENT"})
        options["slides"] = str(root / "s.csv")
    table[::-1].to_csv(root / "labels.csv", index=False)
    return folder, options
