"""Fields that hold URLs: a bag of tokens each for the host, the path and the query."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data import strings
from bagwise.data.nodes import Bag, Matrix, Text, offsets_of
from bagwise.preprocessing import hashing, urls
from bagwise.preprocessing.fields.categories import Vocabulary, plain_text
from bagwise.preprocessing.fields.column import Column, joined
from bagwise.preprocessing.fields.features import Features, Field
from bagwise.preprocessing.fields.text import add_character_shares, rows_of_levels
from bagwise.preprocessing.parsing.cells import without
from bagwise.saved import saved

SEPARATORS = {"host": ".", "path": "/", "query": "&"}
_MOST_WORDS = 256
# Only plain words are kept by name: a token with digits or a value may be somebody's key.
_PLAIN_WORD = r"[a-z_.-]{1,20}"


@saved("UrlField")
@dataclass(frozen=True, eq=False)
class Url(Field):
    #: Those of the host, the path and the query that are features.
    parts: tuple[str, ...]
    #: The common schemes, and the common tokens of each part that training had.
    words: dict[str, Vocabulary]
    fine: bool

    @classmethod
    def fit(cls, column: Column, used: tuple[str, ...], fine: bool) -> Self:
        text = column.text
        parts = urls.parse(text.levels)
        words = {"scheme": Vocabulary.fit(_schemes(text, parts), column.bags, 2, 8)}
        for name in () if fine else used:
            offsets, tokens = _tokens(text, parts, name)
            if not len(tokens):
                continue
            plain = strings.per_row(tokens, strings.matches(tokens.levels, _PLAIN_WORD), False)
            tokens = strings.in_use(Text(np.where(plain, tokens.codes, -1), tokens.levels))
            bags = np.repeat(column.bags, np.diff(offsets))
            words[name] = Vocabulary.fit(tokens, bags, fewest_bags=3, most=_MOST_WORDS)
        return cls(used, words, fine)

    def encode(self, column: Column, out: Features) -> None:
        text = plain_text(column, "a URL")
        parts = urls.parse(text.levels)
        path = column.path or "url"
        address = strings.contains(parts.host, urls.IP_ADDRESS)
        port = strings.matches(parts.port, "|80|443")
        out.numbers.append((f"{path}.host is an address", strings.per_row(text, address, False)))
        out.numbers.append((f"{path}.port is unusual", strings.per_row(text, ~port, False)))
        for name in self.parts:
            part = getattr(parts, name)
            add_character_shares(text, part, joined(path, name), out)
            marks = np.log1p(pc.count_substring(part, SEPARATORS[name]).to_numpy())
            out.numbers.append((f"{path}.{name}, separators", strings.per_row(text, marks, 0)))
        if out.numbers_only:
            return
        self.words["scheme"].add(_schemes(text, parts), f"{path}.scheme", out)
        if self.fine:
            blank = pa.repeat(pa.scalar("", parts.host.type), len(parts.host))
            parts = replace(parts, **{name: blank for name in SEPARATORS if name not in self.parts})
            out.blocks += [(None, rows_of_levels(text, block)) for block in _fine_blocks(parts)]
        for name in filter(self.words.__contains__, SEPARATORS):
            offsets, tokens = _tokens(text, parts, name)
            inner = Features()
            self.words[name].add(tokens, joined(path, name), inner)
            inner.blocks.append((None, rows_of_levels(tokens, hashing.trigrams(tokens.levels))))
            out.lists.append((joined(path, name), offsets, inner))


def host_names_bags(column: Column) -> bool:
    """Return whether bags hold several URLs, as a rule of one domain, as a server's bag does."""
    hosts = strings.respelled(column.text, lambda levels: urls.parse(levels).host)
    filled = hosts.codes >= 0
    codes = strings.respelled(hosts, urls.registrable_domains).codes[filled]
    together = np.diff(column.bags[filled]) == 0
    alike = np.diff(codes) == 0
    return len(codes) > 1 and together.mean() > 0.3 and alike[together].mean() > 0.95


def _fine_blocks(parts: urls.Urls) -> list[Matrix]:
    """Hash the host and the rest apart, since either may be new; then the words and shape."""
    slash, mark = (pa.scalar(sign, parts.host.type) for sign in "/?")
    rest = pc.ascii_rtrim(pc.binary_join_element_wise(parts.path, parts.query, mark), "?")
    whole = pc.binary_join_element_wise(parts.host, rest, slash)
    return [
        hashing.grams(*hashing.bytes_of(parts.host)),
        hashing.grams(*hashing.bytes_of(pc.ascii_lower(rest))),
        hashing.words(*hashing.bytes_of(pc.ascii_lower(whole))),
        hashing.shapes(*hashing.bytes_of(whole)),
    ]


def _schemes(text: Text, parts: urls.Urls) -> Text:
    coded = Text.of(without(parts.scheme, [""]))
    return Text(strings.per_row(text, coded.codes, -1), coded.levels)


def _tokens(text: Text, parts: urls.Urls, name: str) -> tuple[np.ndarray, Text]:
    """Return the offsets of each row's tokens in one part, and the tokens, none of them empty."""
    pieces = pc.split_pattern(pc.ascii_lower(getattr(parts, name)), SEPARATORS[name])
    filled = pc.binary_length(pieces.values).to_numpy() > 0
    offsets = offsets_of(filled)[pieces.offsets.to_numpy()]
    tokens = Text.of(pieces.values.filter(filled))
    of_levels = Bag(np.append(offsets, offsets[-1]), tokens)
    rows = np.where(text.codes < 0, len(text.levels), text.codes)
    return offsets_of(of_levels.sizes[rows]), tokens.take(of_levels.child_rows(rows))
