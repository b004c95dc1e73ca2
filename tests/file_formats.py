"""Writers of bags in every format that bagwise reads, for tests."""

import gzip
import warnings
import zipfile

import anndata
import flowio
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.io import savemat
from scipy.io.matlab import MatlabObject

from bagwise.data.nodes import dense


def random_bags(seed, count=5, width=3):
    """Bags of numbers of all sizes, some of them zero, and their 0/1 labels."""
    rng = np.random.default_rng(seed)
    shapes = [(rng.integers(1 + (at == 0), 5), width) for at in range(count)]
    bags = [rng.normal(size=shape) * 10.0 ** rng.integers(-3, 6, shape) for shape in shapes]
    for bag in bags[1:]:
        bag[rng.random(bag.shape) < 0.3] = 0
    return bags, rng.permutation(count) % 2


def lists(dataset):
    return [dense(bag).tolist() for bag in dataset.bags]


def _rows(bags, y):
    return [(at + 1, int(y[at]), row) for at, bag in enumerate(bags) for row in bag.tolist()]


def _joined(row, separator=","):
    return separator.join(map(repr, row))


def _frame(bags, y):
    rows = [[f"b{bag}", *row, label] for bag, label, row in _rows(bags, y)]
    return pd.DataFrame(rows, columns=["bag", *_features(bags), "label"])


def _features(bags):
    return [f"f{at + 1}" for at in range(bags[0].shape[1])]


def _text(path, lines):
    path.write_text("\n".join(lines) + "\n")
    return path


def _cell(items, shape):
    cell = np.empty(len(items), dtype=object)
    for at, item in enumerate(items):
        cell[at] = item
    return cell.reshape(shape)


def csv(folder, bags, y):
    _frame(bags, y).to_csv(folder / "a.csv", index=False)
    return folder / "a.csv"


def european_csv(folder, bags, y):
    _frame(bags, y).to_csv(folder / "a.csv", index=False, sep=";", decimal=",", encoding="utf-16")
    return folder / "a.csv"


def gzipped_tsv(folder, bags, y):
    text = _frame(bags, y).to_csv(index=False, sep="\t")
    (folder / "a.tsv.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
    return folder / "a.tsv.gz"


def parquet(folder, bags, y):
    _frame(bags, y).to_parquet(folder / "a.parquet")
    return folder / "a.parquet"


def excel(folder, bags, y):
    _frame(bags, y).to_excel(folder / "a.xlsx", index=False)
    return folder / "a.xlsx"


def label_bag_csv(folder, bags, y):
    return _text(folder / "a.csv", [_joined([c, bag, *row]) for bag, c, row in _rows(bags, y)])


def relational_arff(folder, bags, y):
    header = ["@relation r", "@attribute id string", "@attribute bag relational"]
    header += [f"  @attribute {name} numeric" for name in _features(bags)]
    header += ["@end bag", "@attribute class {0,1}", "@data"]
    packed = ["\\n".join(map(_joined, bag.tolist())) for bag in bags]
    return _text(folder / "a.arff", header + [f'b{i},"{b}",{y[i]}' for i, b in enumerate(packed)])


def keel(folder, bags, y):
    names = _features(bags)
    header = ["@relation r", "@attribute id {" + ", ".join(map(str, range(1, len(y) + 1))) + "}"]
    header += [f"@attribute {name} real [-1.0, 1.0]" for name in names]
    header += ["@attribute Class {0, 1}", f"@inputs id, {', '.join(names)}", "@outputs Class"]
    rows = [_joined([bag, *row, label], ", ") for bag, label, row in _rows(bags, y)]
    return _text(folder / "a.dat", [*header, "@data", *rows])


def c45(folder, bags, y):
    names = [f"{name}: continuous." for name in _features(bags)]
    _text(folder / "a.names", ["0,1.", "molecule: symbolic.", "conformation: symbolic.", *names])
    rows = enumerate(_rows(bags, y))
    return _text(folder / "a.data", [f"m{b},{i},{_joined(row)},{c}." for i, (b, c, row) in rows])


def svmlight(folder, bags, y):
    lines = ["# generated"]
    for at, (bag, label, row) in enumerate(_rows(bags, y)):
        pairs = [f"{index}:{value!r}" for index, value in enumerate(row, 1) if value]
        lines.append(" ".join([f"{at}:{bag}:{label}", *pairs]))
    return _text(folder / "a.svm", lines)


def miproblems(folder, bags, y):
    ids, labels, _ = zip(*_rows(bags, y), strict=True)
    _text(folder / "bagids.csv", map(str, ids))
    _text(folder / "labels.csv", map(str, labels))
    return _text(folder / "data.csv", [_joined(c, "\t") for c in np.vstack(bags).T.tolist()])


def mat_cell(folder, bags, y):
    marked = [np.c_[bag, np.eye(len(bag))[0] * label] for bag, label in zip(bags, y, strict=True)]
    pairs = [item for pair in zip(marked, y, strict=True) for item in pair]
    savemat(folder / "a.mat", {"data": _cell(pairs, (-1, 2))})
    return folder / "a.mat"


def mat_andrews(folder, bags, y):
    ids, labels, _ = zip(*_rows(bags, y), strict=True)
    features = sparse.csc_array(np.vstack(bags))
    savemat(folder / "a.mat", {"features": features, "bag_ids": ids, "labels": labels})
    return folder / "a.mat"


def mat_miml(folder, bags, y):
    variables = {"bags": _cell(bags, (-1, 1)), "target": y[None]}
    savemat(folder / "a.mat", variables, do_compression=True)
    return folder / "a.mat"


def mat_prtools(folder, bags, y):
    ids, labels, _ = zip(*_rows(bags, y), strict=True)
    fields = np.empty((1, 1), [(key, object) for key in ("data", "lablist", "nlab", "ident")])
    names = np.array([f"bag {bag}" for bag in ids])
    fields[0, 0] = np.vstack(bags), np.c_[[1, 0]], 2 - np.c_[list(labels)], {"milbag": names}
    savemat(folder / "a.mat", {"x": MatlabObject(fields, "prdataset")})
    return folder / "a.mat"


def zipped_csv(folder, bags, y):
    with zipfile.ZipFile(folder / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export/a.csv", _frame(bags, y).to_csv(index=False))
        archive.writestr("__MACOSX/export/._a.csv", b"\0\5\26\7")
    return folder / "a.zip"


def partitioned_parquet(folder, bags, y):
    for bag, rows in _frame(bags, y).groupby("bag", sort=False):
        rows.to_parquet(folder / f"part-{int(bag[1:]):05}.snappy.parquet")
    return folder


def save_h5ad(path, x, obs, genes, **more):
    """Save AnnData with plain strings, which every version of anndata writes."""
    with warnings.catch_warnings(action="ignore"), pd.option_context("future.infer_string", False):
        obs = pd.DataFrame({name: np.array(list(cells)) for name, cells in obs.items()})
        obs.index = obs.index.astype(str).astype(object)
        var = pd.DataFrame(index=pd.Index(genes, dtype=object))
        anndata.AnnData(x, obs, var, **more).write_h5ad(path)
    return path


def h5ad(folder, bags, y):
    obs = _frame(bags, y)[["bag", "label"]]
    return save_h5ad(folder / "a.h5ad", sparse.csr_matrix(np.vstack(bags)), obs, _features(bags))


def save_bag(path, frame):
    """Save one bag in the format that its name ends in."""
    path.parent.mkdir(exist_ok=True, parents=True)
    if path.suffix == ".fcs":
        with path.open("wb") as file:
            flowio.create_fcs(file, frame.to_numpy().ravel().tolist(), list(frame))
    elif path.suffix == ".npz":
        np.savez(path, features=frame.to_numpy(), columns=np.array(list(frame)))
    elif path.suffix == ".parquet":
        frame.to_parquet(path)
    else:
        frame.to_csv(path, index=False, sep="\t" if ".tsv" in path.name else ",")


def _file_for_each_bag(suffix):
    def write(folder, bags, y):
        for at, bag in enumerate(bags):
            frame = pd.DataFrame(bag, columns=_features(bags)).assign(label=y[at])
            save_bag(folder / f"b{at:02}.{suffix}", frame)
        return folder

    write.__name__ = f"{suffix}_folder"
    return write


_FOLDERS = [_file_for_each_bag(suffix) for suffix in ("csv", "parquet", "npz", "fcs")]
_TABLES = [csv, european_csv, gzipped_tsv, parquet, excel, zipped_csv, partitioned_parquet, h5ad]
_OTHERS = [label_bag_csv, relational_arff, keel, c45, svmlight, miproblems]
_MATLAB = [mat_cell, mat_andrews, mat_miml, mat_prtools]
#: Each writer, with the options that its files need.
WRITERS = {
    writer: {"bag": "bag", "label": "label"} if writer in _TABLES else {}
    for writer in _TABLES + _OTHERS + _MATLAB
} | {writer: {"label": "label"} for writer in _FOLDERS}
