"""From what was found in a record to its masked content."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any

from agent_capture.redactors.masking import keys
from agent_capture.redactors.masking.leaves import Leaves
from agent_capture.redactors.masking.placeholders import PLACEHOLDER, Placeholders, identity
from agent_capture.redactors.masking.scanning import scan
from agent_capture.redactors.masks import Find, Finder

_CACHED_KEYS = 2048
# Each value that is looked for again costs one pass over the record.
_MAX_REPEATED_VALUES = 200
_SHORTEST_REPEATED = 4
_FOUND_BY_SHAPE_ALONE = ("EMAIL", "IP", "IBAN")

_word_character = re.compile("[A-Za-z0-9]")
_word_start = re.compile(r"(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-7][0-9A-F])")
_json_number = re.compile(r'(?:(?<=":)|(?<=": ))[0-9]+(?:\.0)?(?=\s{0,80}[,}])')


class Engine:
    def __init__(
        self, finders: Sequence[Finder], own_keys: frozenset[str], allow: frozenset[str], skip: frozenset[str]
    ) -> None:
        self._finders = finders
        self._kind_of = lru_cache(_CACHED_KEYS)(partial(keys.kind_of, own_keys=tuple(map(keys.words_of, own_keys))))
        self._allow = allow
        self._allowed = lru_cache(None)(lambda kind: {identity(value, kind) for value in allow})
        self._skip = skip

    def apply(self, content: list[Any]) -> list[Any]:
        """Mask JSON values in place. Their strings are joined, so that a search is started only once."""
        leaves = Leaves(content, self._kind_of)
        text = "\0".join(leaves.texts)
        starts = [0, *accumulate([len(leaf) + 1 for leaf in leaves.texts])]
        finds = scan(text, self._kind_of)
        finds += [(starts[index] + skip, starts[index + 1] - 1, kind) for index, skip, kind in leaves.keyed]
        for finder in self._finders:
            finds += _found_by(finder, leaves.texts, starts)
        if self._allow or self._skip:
            finds = [find for find in finds if self._is_wanted(text[find[0] : find[1]], find[2])]
        if finds:
            if values := {text[start:end]: kind for start, end, kind in finds if kind not in _FOUND_BY_SHAPE_ALONE}:
                finds += _repeats(text, values)
            leaves.replace(_rewritten(text, starts, _merged(finds)))
        return content

    def _is_wanted(self, value: str, kind: str) -> bool:
        return kind not in self._skip and identity(value, kind) not in self._allowed(kind)


def _found_by(finder: Finder, texts: list[str], starts: list[int]) -> Iterator[Find]:
    known: dict[str, list[Find]] = {"": []}
    for text, offset in zip(texts, starts, strict=False):
        if text not in known:
            inside = {position for match in PLACEHOLDER.finditer(text) for position in range(*match.span())}
            known[text] = [find for find in finder(text) if find[0] < find[1] and not {find[0], find[1] - 1} <= inside]
        for start, end, kind in known[text]:
            yield offset + start, offset + end, kind


def _repeats(text: str, values: dict[str, str]) -> Iterator[Find]:
    """A value that its context gave away in one place is just as secret where it stands alone."""
    wanted = (value for value in values if len(value) >= _SHORTEST_REPEATED and "\0" not in value)
    for value in sorted(wanted, key=lambda value: values[value] != "SECRET")[:_MAX_REPEATED_VALUES]:
        end = 0
        while (start := text.find(value, end)) >= 0:
            end = start + len(value)
            if _word_start.match(text, start) and not _word_character.match(text, end):
                yield start, end, values[value]


def _merged(finds: list[Find]) -> list[Find]:
    """Overlapping finds become one, of the kind that starts first or, from one start, reaches furthest."""
    merged: list[Find] = []
    done = 0
    for find in sorted(finds):
        start, end, kind = find
        if start >= done:
            merged.append(find)
            done = end
        elif end > done:
            first, _, first_kind = merged[-1]
            merged[-1] = (first, end, kind if start == first else first_kind)
            done = end
    return merged


def _rewritten(text: str, starts: list[int], finds: list[Find]) -> dict[int, str]:
    """The new text of each leaf that holds a find. No find reaches from one leaf into another."""
    placeholder_of = Placeholders(text).of
    changes = {}
    pieces: list[str] = []
    index = done = leaf_end = 0
    for start, end, kind in finds:
        if start >= leaf_end:
            if pieces:
                changes[index] = "".join(pieces) + text[done:leaf_end]
                pieces = []
            index = bisect_right(starts, start) - 1
            done, leaf_end = starts[index], starts[index + 1] - 1
        assert end <= leaf_end
        placeholder = placeholder_of(text[start:end], kind)
        if kind != "EMAIL" and (number := _json_number.match(text, start)) and number.end() - end in (0, 2):
            # JSON in a text stays valid.
            end, placeholder = number.end(), f'"{placeholder}"'
        pieces += (text[done:start], placeholder)
        done = end
    changes[index] = "".join(pieces) + text[done:leaf_end]
    return changes
