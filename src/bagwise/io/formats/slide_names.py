"""The ids of slides, and the slide that a table's cell names."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data.strings import Cells
from bagwise.errors import InputError, listed
from bagwise.preprocessing.ids import ENDING, FOLDER_OR_ENDING, ONE_ENDING, strip_point_zero


class SlideNames:
    """A slide's id is its file's name or, where names repeat, its path within the folder."""

    def __init__(self, root: Path, paths: Sequence[Path]) -> None:
        self.root, self.paths = root, paths
        self.repeated = [name for name, n in Counter(p.stem for p in paths).items() if n > 1]
        self.ids = [
            path.relative_to(root).with_suffix("").as_posix() if self.repeated else path.stem
            for path in paths
        ]
        # TRIDENT names the features of "a.ome.tiff" "a.ome.h5", and other tools "a.svs.h5".
        self._by_stem: dict[str, list[int]] = defaultdict(list)
        self._by_bare: dict[str, set[str]] = defaultdict(set)
        for at, path in enumerate(paths):
            self._by_stem[stem := path.stem].append(at)
            self._by_bare[re.sub(ENDING, "", stem) if "." in stem else stem].add(stem)

    @cached_property
    def _by_tail(self) -> dict[tuple[str, ...], list[int]]:
        """The files whose paths end in each run of folders and a name."""
        by_tail = defaultdict(list)
        for at, path in enumerate(self.paths):
            parts = (*os.path.abspath(path).split(os.sep)[:-1], path.stem)
            for start in range(len(parts)):
                by_tail[parts[start:]].append(at)
        return by_tail

    def match(self, cells: Cells) -> Cells:
        """Return the id of the slide that each cell names, or null."""
        cells = pc.if_else(pc.is_in(cells, _strings(self._by_stem)), cells, _trim(cells))
        if not (found := self._match(cells)) and (ending := _find_shared_ending(cells)):
            found = self._match(cells := pc.utf8_slice_codeunits(cells, 0, -len(ending)))
        return _strings(found.values()).take(pc.index_in(cells, _strings(found)))

    def names_several(self, cells: Cells) -> bool:
        """Whether a cell gives, with no folder, a name that several files have."""
        if not self.repeated:
            return False
        bare = pc.replace_substring_regex(cells.filter(self.match(cells).is_null()), ENDING, "")
        repeated = _strings(re.sub(ENDING, "", name) for name in self.repeated)
        return bool(pc.is_in(bare, repeated).true_count)

    def refuse_repeats(self) -> None:
        """Raise an error if several files have one name."""
        if self.repeated:
            name = self.repeated[0]
            places = [self.paths[at].relative_to(self.root) for at in self._by_stem[name]]
            raise InputError(
                f"{self.root} holds slide {name!r} more than once: {listed(places)}. Give the "
                "folder of one set of features. If these are different slides, give a table with "
                "their paths within the folder, with --slides or --labels."
            )

    def has_folder_for_each_case(self) -> bool:
        """Whether names repeat as in "p1/HE.h5" and "p2/HE.h5", and not as under two encoders."""
        folders = {path.parent for path in self.paths}
        sets = any(re.match(r"(slide_)?features|\d+(\.\d+)?x_", path.name) for path in folders)
        return len(folders) > len(self._by_stem) and not sets

    def _match(self, cells: Cells) -> dict[str, str]:
        distinct = cells.unique()
        bare = pc.replace_substring_regex(distinct, FOLDER_OR_ENDING, "")
        if (
            len(self._by_bare) == len(self.paths)
            and not pc.match_substring_regex(distinct, r"[/\\]").true_count
        ):
            known = pc.is_in(bare, _strings(self._by_bare))
            pairs = zip(
                distinct.filter(known).to_pylist(), bare.filter(known).to_pylist(), strict=True
            )
            return {cell: min(self._by_bare[name]) for cell, name in pairs}
        claims: dict[int, list[tuple[int, tuple[str, ...], str]]] = defaultdict(list)
        for cell in distinct.filter(pc.is_in(bare, _strings(self._by_bare))).to_pylist():
            *folders, name = [part for part in re.split(r"[/\\]", cell) if part != "."] or [""]
            if best := self._find_file(folders, name):
                claims[best[0]].append((best[1], tuple(folders), cell))
        found: dict[str, str] = {}
        for at, rivals in claims.items():
            # Of "p1/HE.h5" and "p2/HE.h5", only one names this file, and perhaps neither.
            most = max(count for count, _, _ in rivals)
            best_rivals = [(folders, cell) for count, folders, cell in rivals if count == most]
            if len({folders for folders, _ in best_rivals if folders}) < 2:
                found |= {cell: self.ids[at] for _, cell in best_rivals}
        return found

    def _find_file(self, folders: list[str], name: str) -> tuple[int, int] | None:
        """Return the one file that a path names, and how many of their last folders agree."""
        while name not in self._by_stem and (shorter := re.sub(ONE_ENDING, "", name)) != name:
            name = shorter
        stems = {name} if name in self._by_stem else self._by_bare.get(name, set())
        for start in range(len(folders) + 1):
            tails = [self._by_tail.get((*folders[start:], stem), []) for stem in stems]
            if count := sum(map(len, tails)):
                at, shared = max(tails)[0], len(folders) - start
                has_namesake = len(self._by_stem[self.paths[at].stem]) > 1
                strays = has_namesake and start > 0 and shared < self.ids[at].count("/")
                return None if count > 1 or strays else (at, shared)
        return None


def _strings(values: Iterable[str]) -> pa.Array:
    return pa.array(list(values), pa.large_string())


def _trim(cells: Cells) -> Cells:
    return strip_point_zero(pc.utf8_rtrim(cells, "/\\"))


def _find_shared_ending(cells: Cells) -> str:
    """Return an ending of letters that all cells have, such as that of an unknown scanner."""
    first = cells.drop_null()[:1].to_pylist()
    ending = re.search(r"\.[A-Za-z]{2}\w{,8}$", first[0], re.ASCII) if first else None
    return ending[0] if ending and pc.all(pc.ends_with(cells, ending[0])).as_py() else ""
