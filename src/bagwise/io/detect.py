"""What kind of file this is, from its first bytes and, where they cannot tell, its name."""

import re
from typing import Literal

from bagwise.errors import InputError
from bagwise.io.source import Source, decoded

Kind = Literal["text", "parquet", "excel", "mat", "arff", "c45", "svmlight", "json", "zeek"]

_EXPORT = "Export the data as CSV or Parquet."
_UNPACK = "Unpack it first, or compress it with gzip."
_FOREIGN = {
    rb"%PDF": f"a PDF document. {_EXPORT}",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II[*+]\x00|MM\x00[*+]": (
        "an image. Extract features from its patches first, and give those."
    ),
    rb"\x89HDF": "an HDF5 file. Name it .h5 if it holds a slide's features.",
    rb"\x93NUMPY": "a NumPy array. Name it .npy if it holds one bag's features.",
    rb"\x80[\x02-\x05]": f"a Python pickle, which could run code when opened. {_EXPORT}",
    rb"SQLite format 3": f"an SQLite database. {_EXPORT}",
    rb"ARROW1": f"an Arrow or Feather file. {_EXPORT}",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|\x1f\x8b": f"compressed. {_UNPACK}",
    rb"(?s:.{257})ustar": "a tar archive. Unpack it first.",
    rb'(?s:.{8})\{"': "a saved model or its weights, not data. Check the order of the arguments.",
    rb"version https://git-lfs": "a Git LFS pointer, not the data. Run: git lfs pull",
    rb"(\xef\xbb\xbf)?\s*<(?i:!doctype|html|\?xml|table)": (
        "a web page or XML, not a table. If it was downloaded, fetch the raw file."
    ),
}


def kind_of(source: Source) -> Kind:
    head = source.head
    if head.startswith(b"PAR1") and (source.suffix not in (".csv", ".tsv") or b"\0" in head):
        return "parquet"
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "excel"
    if head.startswith(b"MATLAB") and b"MAT-file" in head[:20]:
        return "mat"
    # A line of JSON or CSV may have {" as its ninth character, but it has no zero bytes.
    for pattern, what in _FOREIGN.items():
        if re.match(pattern, head) and (b"(?s" not in pattern or b"\0" in head):
            raise InputError(f"{source.name} is {what}")
    text = decoded(head)
    if re.search(r"[\x00-\x08]", text):
        raise InputError(
            f"{source.name} is not text, nor a binary format that bagwise reads (Parquet, Excel, "
            f"MATLAB 5 to 7). If it is UTF-16, it lacks its byte-order mark. {_EXPORT}"
        )
    return _kind_of_text(source, text.removeprefix("ï»¿"))


def _kind_of_text(source: Source, text: str) -> Kind:
    if re.match(r"\s*#(separator|fields)\s", text):
        return "zeek"
    lines = (line.strip() for line in text.splitlines())
    first = next((line for line in lines if line and line[0] not in "%#"), "")
    if source.suffix == ".arff" or re.match(r"@(relation|attribute)\b", first, re.IGNORECASE):
        return "arff"
    if re.match(r"[^\s:,;]+:[^\s:,;]+:[^\s:,;]+(\s+\d+:[^\s:,;]+)+(\s|$)", first):
        return "svmlight"
    if re.match(r"[-+.\d]+(\s+qid:\S+)?(\s+\d+:[^\s:,;]+)+\s*(#|$)", first):
        raise InputError(
            f"{source.name} is svmlight with no bag ids. Start each line with instance:bag:label."
        )
    if source.suffix in (".svm", ".svmlight"):
        return "svmlight"
    if source.suffix in (".json", ".jsonl", ".ndjson") or re.match(
        r'\s*(\{\s*["}]|\[\s*[\[{"\]])', text
    ):
        return "json"
    if source.suffix == ".names" or (
        source.suffix in (".data", ".test") and _is_c45(source, first)
    ):
        return "c45"
    return "text"


def _is_c45(source: Source, first: str) -> bool:
    return source.beside(".names") is not None or first.endswith(".")
