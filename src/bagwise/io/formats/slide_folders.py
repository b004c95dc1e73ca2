"""Finding the feature files in a folder."""

from collections import Counter, defaultdict
from pathlib import Path

from bagwise import progress
from bagwise.errors import InputError, listed
from bagwise.io.formats import SLIDE_SUFFIXES
from bagwise.io.formats.slide_files import NoFeatures, SlideFile

_MOST_NAMED = 10


def find_slides(root: Path) -> dict[str, SlideFile]:
    """Return each slide's checked file, by id. All bad files are named at once."""
    folders: dict[Path, list[Path]] = defaultdict(list)
    for path in sorted(root.rglob("*")) if root.is_dir() else [root]:
        hidden = any(part.startswith(".") for part in path.relative_to(root).parts)
        if path.suffix.lower() in SLIDE_SUFFIXES and not hidden and not path.is_dir():
            folders[path.parent].append(path)
    # CLAM writes every slide twice, and only the HDF5 copy has coordinates.
    for folder in [folder for folder in folders if folder.name == "pt_files"]:
        copies = {path.stem for path in folders.get(folder.with_name("h5_files"), ())}
        folders[folder] = [path for path in folders[folder] if path.stem not in copies]
    files = _examine(root, [paths for paths in folders.values() if paths])
    _refuse_repeated_names(root, files)
    _refuse_odd_widths(files)
    return {path.stem: file for path, file in sorted(files.items(), key=lambda item: item[0].stem)}


def _examine(root: Path, folders: list[list[Path]]) -> dict[Path, SlideFile]:
    """Check every file, but skip a folder in which none has features, such as CLAM's patches."""
    files: dict[Path, SlideFile] = {}
    faults: list[InputError] = []
    passed_over: list[InputError] = []
    with progress.task("Checking files", sum(map(len, folders))) as advance:
        for paths in folders:
            errors = []
            for path in paths:
                try:
                    files[path] = SlideFile.examine(path)
                except InputError as error:
                    errors.append(error)
                advance(1)
            other_kind = sum(isinstance(error, NoFeatures) for error in errors) == len(paths)
            (passed_over if other_kind else faults).extend(errors)
    if faults:
        more = [f"... and {len(faults) - _MOST_NAMED:,} more."] * (len(faults) > _MOST_NAMED)
        raise InputError("\n".join([*map(str, faults[:_MOST_NAMED]), *more]))
    if not files and passed_over:
        raise passed_over[0]
    if not files:
        raise InputError(
            f"{root} holds no files of features: none ends in {listed(SLIDE_SUFFIXES)}."
        )
    return files


def _refuse_repeated_names(root: Path, files: dict[Path, SlideFile]) -> None:
    name, count = Counter(path.stem for path in files).most_common(1)[0]
    if count > 1:
        places = [path.relative_to(root) for path in files if path.stem == name]
        raise InputError(
            f"{root} holds slide {name!r} more than once: {listed(places)}. Give the folder of one "
            "set of features, in which each slide has a name of its own."
        )


def _refuse_odd_widths(files: dict[Path, SlideFile]) -> None:
    widths = Counter(file.width for file in files.values() if file.rows)
    usual = max(widths, key=widths.__getitem__, default=0)
    if odd := [f"{path} ({f.width})" for path, f in files.items() if f.rows and f.width != usual]:
        raise InputError(
            f"Most files have {usual} features a patch, but not {listed(odd, _MOST_NAMED)}. "
            "Extract all slides with one encoder."
        )
