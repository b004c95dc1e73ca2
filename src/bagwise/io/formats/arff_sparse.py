"""Wide ARFF files with sparse rows, whose zeros are never held in memory."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from bagwise.data.bags import Bags
from bagwise.data.dataset import Dataset
from bagwise.data.hints import Hint, HintedNumbers
from bagwise.data.nodes import Bag, Matrix, Node, Record
from bagwise.io.formats.arff import parse_table, read_header
from bagwise.io.formats.arff_rows import RowParser
from bagwise.io.formats.matrices import compact
from bagwise.io.options import ReadOptions
from bagwise.io.source import Source
from bagwise.io.table.join import columns_of
from bagwise.io.table.to_dataset import assemble
from bagwise.preprocessing.groups import names_ids
from bagwise.preprocessing.parsing.identifiers import screen_name
from bagwise.preprocessing.parsing.names import find_all

_EDGE = 10  # attributes at each end that stay in the table, where ids and labels are sought


def read_sparse_arff(source: Source, options: ReadOptions) -> Dataset:
    """Read the attributes that are mostly zero as one matrix, and all others as a table."""
    header, rows = read_header(source)
    attributes = header.inner or header.attributes
    names = [each.name for each in attributes]
    asked = [*options.bag, *options.roles, *options.keep, *options.drop, *options.text]
    asked += [options.id or "", *header.labels]
    asked += columns_of(options.labels) if options.labels else []
    separable = {
        each.name
        for each in ([] if header.inputs else attributes[_EDGE:-_EDGE])
        if (each.kind == "numeric" or each.values == ("0", "1"))
        and not (screen_name(each.name, numeric=True) or names_ids(each.name))
    }
    parser = RowParser(source.name, separable - set(find_all(asked, names).values()))
    dataset = assemble(parse_table(header, rows, parser), options)
    if parser.matrix is None:
        return dataset
    spelt = {name: name for name in parser.separated}
    if options.for_model and options.columns:
        spelt = {found: name for name, found in find_all(options.columns, names).items()}
    used = [at for at, name in enumerate(parser.separated) if name in spelt]
    added = [spelt[parser.separated[at]] for at in used]
    order = {spelt.get(name, name): at for at, name in enumerate(names)}
    assert isinstance(dataset.bags, Bags)
    block = parser.matrix[dataset.rows][:, used]
    dataset.bags = dataset.bags.with_instances(_widen(dataset.bags.root.child, block, added, order))
    if not options.for_model:
        dataset.options["columns"] += added
    return dataset


def _widen(node: Node, block: Matrix, added: list[str], order: dict[str, int]) -> Node:
    """Add columns to the numbers of the innermost rows, and sort them by `order`."""
    if isinstance(node, Bag):
        return Bag(node.offsets, _widen(node.child, block, added, order))
    if isinstance(node, Record):
        return replace(node, numbers=_widen(node.numbers, block, added, order))  # type: ignore[arg-type]
    assert isinstance(node, HintedNumbers)
    names = [*(node.names or ()), *added]
    places = np.argsort([order.get(name, -1) for name in names], kind="stable")
    values = sparse.hstack([sparse.csr_array(node.values), block], format="csr")[:, places]
    values.sort_indices()
    hints = {**node.hints, **dict.fromkeys(added, Hint(keep=True))}
    hints = {name: hints[name] for name in sorted(hints, key=lambda name: order.get(name, -1))}
    return replace(
        node, values=compact(values), names=tuple(names[at] for at in places), hints=hints
    )
