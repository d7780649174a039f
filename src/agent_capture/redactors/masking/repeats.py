"""A value that its key or its sentence gave away in one place is just as telling wherever else it stands."""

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
    """Every place where a value of `finds` stands as whole words. `is_key_at` says if a position is in a JSON key."""
    wanted = _values_to_spread(text, finds)
    if not wanted:
        return
    for start, folded in _places(_folded(text), wanted):
        end = start + len(folded)
        if not _stands_apart(text, start, end):
            continue
        written, kind, spellings = text[start:end], *wanted[folded]
        if written not in spellings and (kind not in _ANY_CASE or is_key_at(start)):
            continue
        if kind != "PERSON" or folded not in words.EVERYDAY_NAMES or _reads_as_name(text, start, end, is_key_at):
            yield start, end, kind


def _reads_as_name(text: str, start: int, end: int, is_key_at: Callable[[int], bool]) -> bool:
    return not (text[start].islower() or _READS_AS_VERB.match(text, end) or is_key_at(start))


def _values_to_spread(text: str, finds: Iterable[Find]) -> dict[str, tuple[str, tuple[str, ...]]]:
    """The kind and the spellings of each value, by its lower-case form."""
    found = {(text[start:end], kind): None for start, end, kind in finds if kind not in _FOUND_BY_SHAPE_ALONE}
    wanted: dict[str, tuple[str, tuple[str, ...]]] = {}
    for whole, kind in found:
        for value in _telling_parts(whole, kind):
            folded = _folded(value)
            first_kind, spellings = wanted.get(folded, (kind, ()))
            if value not in spellings:
                wanted[folded] = first_kind, (*spellings, value)
    return wanted


def _telling_parts(value: str, kind: str) -> list[str]:
    """The value, unless it could stand elsewhere by chance, and each word of a person's name."""
    if "\0" in value or words.is_status_word(value) or (kind == NEAR_SECRET and words.is_plain(value)):
        return []
    if kind == "PERSON":
        names = _NAME_WORD.findall(value)
        # In "Ann van Dijk" the small word is no name. Nor is any word of a longer text.
        parts = [name for name in names if not name.islower() or value.islower()]
        if len(names) > _MAX_NAME_WORDS or len(parts) * 2 < len(names):
            parts = []
        return [name for name in (value, *parts) if len(name) >= _SHORTEST_NAME]
    if kind == "BIRTHDATE" and value.isdigit() and len(value) == 4:
        return []
    parts = [value]
    if kind == "LOCATION" and "," in value:
        # The street of a whole address.
        street = value.partition(",")[0]
        parts += [street] if " " in street else []
    return [part for part in parts if len(part) >= _SHORTEST_VALUE]


def _folded(text: str) -> str:
    """Lower case, with every character in its place. `İ` alone would become two."""
    return text.replace("İ", "i").lower()


def _places(text: str, values: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Where each of the values starts in the text."""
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
    """Whether no letter or digit at either end of a value runs on into a longer word."""
    starts_word = _WORD_START.match(text, start) or not _IS_LETTER.match(text, start)
    ends_word = not _IS_LETTER.match(text, end) or not _IS_LETTER.match(text, end - 1)
    return bool(starts_word and ends_word)
