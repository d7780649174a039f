"""From what was found in a record to its masked content."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import accumulate, islice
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
            finds += _repeats(text, finds)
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


def _repeats(text: str, finds: list[Find]) -> list[Find]:
    """A value that its context gave away in one place is just as secret where it stands alone."""
    values = {
        text[start:end]: kind
        for start, end, kind in finds
        if kind not in _FOUND_BY_SHAPE_ALONE and end - start >= _SHORTEST_REPEATED
    }
    repeats = []
    for value in islice(sorted(values, key=lambda value: values[value] != "SECRET"), _MAX_REPEATED_VALUES):
        end = 0
        while (start := text.find(value, end)) >= 0:
            end = start + len(value)
            if (_is_word_end(text[start - 1 : start]) and _is_word_end(text[end : end + 1])) or text[
                start - 2 : start
            ] == "\\n":
                repeats.append((start, end, values[value]))
    return repeats


def _is_word_end(neighbour: str) -> bool:
    return not (neighbour.isascii() and neighbour.isalnum())


def _merged(finds: list[Find]) -> list[Find]:
    """Overlapping finds become one, of the kind that starts first."""
    merged: list[Find] = []
    done = 0
    for find in sorted(finds, key=lambda find: (find[0], -find[1])):
        if find[0] >= done:
            merged.append(find)
        elif find[1] > done:
            merged[-1] = (merged[-1][0], find[1], merged[-1][2])
        done = merged[-1][1]
    return merged


def _rewritten(text: str, starts: list[int], finds: list[Find]) -> dict[int, str]:
    """The new text of each leaf that holds a find."""
    placeholders = Placeholders(text)
    edits: dict[int, list[tuple[int, int, str]]] = {}
    for start, end, kind in finds:
        index = bisect_right(starts, start) - 1
        while start < end:
            stop = min(end, starts[index + 1] - 1)
            if start < stop:
                placeholder = placeholders.of(text[start:stop], kind)
                if (number := _json_number.match(text, start)) and number.end() - stop in (0, 2):
                    stop, placeholder = number.end(), f'"{placeholder}"'
                edits.setdefault(index, []).append((start, stop, placeholder))
            index += 1
            start = starts[index]
    changes = {}
    for index, leaf_edits in edits.items():
        pieces, done = [], starts[index]
        for start, end, placeholder in leaf_edits:
            pieces += (text[done:start], placeholder)
            done = end
        changes[index] = "".join(pieces) + text[done : starts[index + 1] - 1]
    return changes
