"""Finding and removing the values at a dotted path in packed JSON."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bagwise.data.credentials import is_secret
from bagwise.data.json_node import BOOLEAN, NUMBER, Json
from bagwise.data.nodes import Bag, offsets_of
from bagwise.data.strings import in_use
from bagwise.preprocessing.parsing.names import folded, split_path

_MOST_PATHS = 500


@dataclass
class Fields:
    """Some records, and which of their values are to be removed."""

    #: The values at each depth, and the record that each belongs to.
    depths: list[Json]
    records: list[np.ndarray]
    removed: list[np.ndarray]

    @classmethod
    def of(cls, node: Json) -> Self:
        depths, records = [node], [np.arange(len(node))]
        while "members" in depths[-1].fields:
            offsets, child = depths[-1].members
            depths.append(child)
            records.append(np.repeat(records[-1], np.diff(offsets)))
        return cls(depths, records, [np.zeros(len(depth), dtype=bool) for depth in depths])

    def find(self, path: str, *, remove: bool) -> tuple[np.ndarray, list[Any]]:
        """Return the values at a path, and the record of each.

        A path passes through lists, its letter case does not count, and a key may hold dots.
        """
        records, values = [np.empty(0, np.int64)], []
        for depth, rows in self._walk(path):
            self.removed[depth][rows] |= remove
            records.append(self.records[depth][rows])
            values += self.depths[depth].take(rows).to_python()
        return np.concatenate(records), values

    def remove(self, path: str) -> bool:
        """Remove the values at a path, and return whether there were any."""
        hits = list(self._walk(path))
        for depth, rows in hits:
            self.removed[depth][rows] = True
        return bool(hits)

    def remove_credentials(self, kept: Container[str]) -> list[str]:
        """Remove, at any depth, the values whose keys say that they are secret. Return the keys."""
        names = []
        for node, removed in zip(self.depths, self.removed, strict=True):
            keys = node.keys.levels.to_pylist()
            for code, key in enumerate(keys):
                if is_secret(key) and folded(key) not in kept:
                    harmless = BOOLEAN if is_secret(key, numeric=True) else NUMBER
                    if (secret := (node.keys.codes == code) & (node.types > harmless)).any():
                        removed |= secret
                        names.append(key)
        return names

    def paths(self) -> list[str]:
        """Return the first paths that the records have, to suggest in a message."""
        found: dict[str, None] = {}
        values = [("", value) for value in self.depths[0].take(slice(0, 20)).to_python()]
        while values and len(found) < _MOST_PATHS:
            path, value = values.pop(0)
            found[path.removeprefix(".")] = None
            if isinstance(value, dict):
                values += [(f"{path}.{key}", inner) for key, inner in value.items()]
            elif isinstance(value, list):
                values += [(path, inner) for inner in value[:2]]
        return [path for path in found if path]

    def rest(self) -> Json:
        """Return the records without what was removed."""
        kept = [~self.removed[0]]
        for node, removed in zip(self.depths[:-1], self.removed[1:], strict=True):
            kept.append(np.repeat(kept[-1], np.diff(node.members[0])) & ~removed)
        members = None
        for depth in reversed(range(len(kept))):
            node, rows = self.depths[depth], np.flatnonzero(kept[depth])
            # Unused levels go too, so that what was removed is nowhere in the result.
            text, keys = in_use(node.text.take(rows)), in_use(node.keys.take(rows))
            rest = Json.of(node.types[rows], node.number[rows], text, keys, members)
            if depth:
                sizes = np.diff(offsets_of(kept[depth])[self.depths[depth - 1].members[0]])
                members = Bag(offsets_of(sizes[kept[depth - 1]]), rest)
        return rest

    def _walk(self, path: str) -> Iterator[tuple[int, np.ndarray]]:
        """Yield the depths and rows at which a path ends."""
        steps = split_path(path)
        done = np.zeros(len(self.depths[0]), np.int64)  # the steps taken to each row, or -1
        for depth, node in enumerate(self.depths[1:], start=1):
            before = np.repeat(done, np.diff(self.depths[depth - 1].members[0]))
            done = np.where(node.keys.codes < 0, before, -1)
            for code, key in enumerate(map(split_path, node.keys.levels.to_pylist())):
                for at in range(len(steps)):
                    if steps[at : at + len(key)] == key:
                        done[(node.keys.codes == code) & (before == at)] = at + len(key)
            if len(rows := np.flatnonzero(done == len(steps))):
                yield depth, rows
                done[rows] = -1
            if (done < 0).all():
                return
