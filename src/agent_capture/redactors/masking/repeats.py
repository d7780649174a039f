"""Finds the other places of a value that its key or its sentence has identified in one place."""

import re
from collections.abc import Callable, Iterable, Iterator

from agent_capture.redactors.masking import NEAR_SECRET, Find, words

_FOUND_BY_SHAPE_ALONE = ("EMAIL", "IP", "IBAN")
_ANY_CASE = ("PERSON", "LOCATION", "ID")
_SHORTEST_VALUE = 4
_SHORTEST_NAME = 2
_MAX_NAME_WORDS = 6
# One search for each value runs at about 1 GB/s. One look at each word runs at 20 MB/s, however many values there are.
_MAX_SEARCHES = 50

_NAME_WORD = re.compile(r"[^\W\d_]+(?:['’-][^\W\d_]+)*")
# Letters of the scripts that put spaces between words. In the others a word may start anywhere.
_LETTER = "A-Za-z0-9\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u052f"
_IS_LETTER = re.compile(f"[{_LETTER}]")
# An escape such as `\n` or `%20` ends in a letter or a digit, and is still a gap between words.
_WORD_START = re.compile(rf"(?<![{_LETTER}])|(?<=\\[nrt])|(?<=%[0-7][0-9A-F])")
_TOKEN = re.compile(rf"\\[nrt]|%[0-7][0-9a-f]|[{_LETTER}]+|\S")
# As in "Will you help?" and "Mark it as paid".
_READS_AS_VERB = re.compile(r" (?:I|you|we|they|he|she|it|me|my|your|our|the|an?|this|that|there|[0-9]{1,2}\b)\b")


def repeats(text: str, finds: Iterable[Find], is_key_at: Callable[[int], bool]) -> Iterator[Find]:
    """Yield each place where a value of `finds` stands as whole words.

    `is_key_at` says whether a position is in a JSON key.
    """
    wanted = _values_to_search_for(text, finds)
    if not wanted:
        return
    for start, folded in _places(_folded(text), wanted):
        end = start + len(folded)
        if not _stands_apart(text, start, end):
            continue
        kind, spellings = wanted[folded]
        differs_in_case = text[start:end] not in spellings
        if differs_in_case and (kind not in _ANY_CASE or is_key_at(start)):
            continue
        is_everyday_name = kind == "PERSON" and folded in words.EVERYDAY_NAMES
        if not is_everyday_name or _reads_as_name(text, start, end, is_key_at):
            yield start, end, kind


def _reads_as_name(text: str, start: int, end: int, is_key_at: Callable[[int], bool]) -> bool:
    return not (text[start].islower() or _READS_AS_VERB.match(text, end) or is_key_at(start))


def _values_to_search_for(text: str, finds: Iterable[Find]) -> dict[str, tuple[str, tuple[str, ...]]]:
    """Return the kind and the spellings of each distinctive value, by its lower-case form."""
    found = {(text[start:end], kind): None for start, end, kind in finds if kind not in _FOUND_BY_SHAPE_ALONE}
    wanted: dict[str, tuple[str, tuple[str, ...]]] = {}
    for whole, kind in found:
        if "\0" in whole or words.is_status_word(whole):
            continue
        parts = _name_parts(whole) if kind == "PERSON" else _distinctive_parts(whole, kind)
        for value in parts:
            folded = _folded(value)
            first_kind, spellings = wanted.get(folded, (kind, ()))
            if value not in spellings:
                wanted[folded] = first_kind, (*spellings, value)
    return wanted


def _name_parts(full_name: str) -> list[str]:
    """Return a person's name, and each word of it that is a name by itself."""
    names = _NAME_WORD.findall(full_name)
    # In "Ann van Dijk" the small word is no name. Nor is any word of a longer text.
    parts = [name for name in names if not name.islower() or full_name.islower()]
    if len(names) > _MAX_NAME_WORDS or len(parts) * 2 < len(names):
        parts = []
    return [name for name in (full_name, *parts) if len(name) >= _SHORTEST_NAME]


def _distinctive_parts(value: str, kind: str) -> list[str]:
    """Return the value, and the street of a whole address, unless they could stand elsewhere by chance."""
    if kind == NEAR_SECRET and words.is_plain(value):
        return []
    if kind == "BIRTHDATE" and value.isdigit() and len(value) == 4:
        return []
    parts = [value]
    if kind == "LOCATION" and "," in value:
        street = value.partition(",")[0]
        if " " in street:
            parts.append(street)
    return [part for part in parts if len(part) >= _SHORTEST_VALUE]


def _folded(text: str) -> str:
    """Return the text in lower case, with every character in its place. `İ` alone would become two."""
    return text.replace("İ", "i").lower()


def _places(text: str, values: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Yield each place where one of the values starts in the text, and that value."""
    known = set(values)
    if len(known) <= _MAX_SEARCHES:
        for value in known:
            start = text.find(value)
            while start >= 0:
                yield start, value
                start = text.find(value, start + len(value))
        return
    lengths: dict[str, set[int]] = {}
    for value in known:
        first = _TOKEN.match(value)
        lengths.setdefault(first[0] if first else "", set()).add(len(value))
    for token in _TOKEN.finditer(text):
        start = token.start()
        for length in lengths.get(token[0], ()):
            if text[start : start + length] in known:
                yield start, text[start : start + length]


def _stands_apart(text: str, start: int, end: int) -> bool:
    """Return whether no letter or digit at either end of a value runs on into a longer word."""
    starts_word = _WORD_START.match(text, start) or not _IS_LETTER.match(text, start)
    ends_word = not _IS_LETTER.match(text, end) or not _IS_LETTER.match(text, end - 1)
    return bool(starts_word and ends_word)
