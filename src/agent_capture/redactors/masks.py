"""`mask`: replace personal data and secrets with numbered placeholders."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any

from agent_capture.composing import handles_conversation, text_set
from agent_capture.core.fields import map_content
from agent_capture.core.json_values import clean_text
from agent_capture.core.record import CaptureRecord
from agent_capture.redactors.masking import KINDS, NEAR_SECRET, Find, Finder
from agent_capture.redactors.masking.leaves import PLACEHOLDER, Leaves
from agent_capture.redactors.masking.numbers import only_digits
from agent_capture.redactors.masking.repeats import repeats
from agent_capture.redactors.masking.search import decode, search
from agent_capture.redactors.masking.words import kind_of_key, words_of

_CACHED_KEYS = 2048
_JSON_NUMBER = re.compile(r'(?:(?<=":)|(?<=": ))[0-9]+(?:\.0)?(?=\s{0,80}[,}])')


class Mask:
    """A redactor that gives each value one placeholder within a record, such as `<EMAIL_1>`.

    Args:
        patterns: More to mask, by placeholder name. A string is run by RE2, which never backtracks.
            A compiled `re` pattern is run as it is. With a group named `value`, only that group is masked.
        keys: More keys whose values are secrets. Case and separators do not matter.
        allow: Values that are left as they are, such as your own support address.
        skip: Built-in kinds that are left as they are, such as `"IP"`.
    """

    def __init__(
        self,
        *,
        patterns: Mapping[str, str | re.Pattern[str]] | None = None,
        keys: Iterable[str] = (),
        allow: Iterable[str] = (),
        skip: Iterable[str] = (),
    ) -> None:
        if patterns is not None and not isinstance(patterns, Mapping):
            raise TypeError(f"patterns must map placeholder names to patterns, not be a {type(patterns).__name__}")
        self._skip = frozenset(kind.upper() for kind in text_set("skip", skip))
        unknown = self._skip.difference(KINDS)
        if unknown:
            raise ValueError(f"cannot skip {min(unknown)!r}: the kinds are {', '.join(KINDS)}")
        own_keys = tuple(map(words_of, text_set("keys", keys)))
        self._kind_of = lru_cache(_CACHED_KEYS)(partial(kind_of_key, own_keys=own_keys))
        self._allow = text_set("allow", allow)
        self._allowed_by_kind: dict[str, set[str]] = {}
        self._finders = [_pattern_finder(name, pattern) for name, pattern in (patterns or {}).items()]

    @handles_conversation
    def __call__(self, record: CaptureRecord) -> CaptureRecord:
        # All content is masked in one go, so that a value has the same placeholder in every field.
        pieces: list[Any] = []

        def take_out(piece: Any) -> str:
            pieces.append(piece)
            return ""

        emptied = map_content(record, take_out)
        self._mask(pieces)
        masked = iter(pieces)
        return map_content(emptied, lambda _: next(masked))

    def text(self, text: str) -> str:
        """Mask a single text."""
        pieces = [clean_text(text)]
        self._mask(pieces)
        return pieces[0]

    def _mask(self, pieces: list[Any]) -> None:
        """Mask JSON values in place."""
        leaves = Leaves(pieces, self._kind_of)
        finds = self._wanted(leaves.text, self._find(leaves))
        if finds:
            finds += self._wanted(leaves.text, list(repeats(leaves.text, finds, leaves.is_key_at)))
            leaves.replace(_with_placeholders(leaves.text, _merged(finds)))

    def _find(self, leaves: Leaves) -> list[Find]:
        finds = [*search(leaves.text, self._kind_of), *leaves.found_by_keys()]
        for finder in self._finders:
            finds += leaves.found_by(finder, in_field_names=True)
        return finds

    def _wanted(self, text: str, finds: list[Find]) -> list[Find]:
        """Return the finds that are neither of a skipped kind nor an allowed value."""
        if not self._allow and not self._skip:
            return finds
        wanted = []
        for start, end, found_as in finds:
            kind = _placeholder_name(found_as)
            if kind not in self._allowed_by_kind:
                self._allowed_by_kind[kind] = {_identity(value, kind) for value in self._allow}
            if kind not in self._skip and _identity(text[start:end], kind) not in self._allowed_by_kind[kind]:
                wanted.append((start, end, found_as))
        return wanted


def _merged(finds: list[Find]) -> Iterator[Find]:
    """Yield the finds in order, with overlapping ones as one.

    That has the kind of the find that starts first or, from one start, reaches furthest.
    """
    finds.sort()
    first, last, first_kind = finds[0]
    for start, end, kind in finds:
        if start >= last:
            yield first, last, first_kind
            first, last, first_kind = start, end, kind
        elif end > last:
            last = end
            if start == first:
                first_kind = kind
    yield first, last, first_kind


def _with_placeholders(text: str, finds: Iterable[Find]) -> Iterator[tuple[int, int, str]]:
    """Yield each find's start and end, and its placeholder. A value has one, however it is written."""
    # An earlier redactor's placeholders stand for other values.
    taken = set(PLACEHOLDER.findall(text)) if "<" in text else set()
    counts: dict[str, int] = {}
    given: dict[str, str] = {}
    for start, end, found_as in finds:
        kind = _placeholder_name(found_as)
        identity = _identity(text[start:end], kind)
        placeholder = given.get(identity)
        while placeholder is None or placeholder in taken:
            counts[kind] = counts.get(kind, 0) + 1
            placeholder = given[identity] = f"<{kind}_{counts[kind]}>"
        number = text[start].isdigit() and _JSON_NUMBER.match(text, start)
        if number and number.end() - end in (0, len(".0")):
            yield start, number.end(), f'"{placeholder}"'  # JSON in a text stays valid.
        else:
            yield start, end, placeholder


def _placeholder_name(kind: str) -> str:
    return "SECRET" if kind == NEAR_SECRET else kind


def _identity(value: str, kind: str) -> str:
    """Return a normal form of the value, which is the same for two ways to write it."""
    decoded = decode(value)
    if decoded is not None:
        value = decoded.text
    if kind in ("EMAIL", "IP", "PERSON", "LOCATION", "ID"):
        return value.lower()
    if kind == "IBAN":
        return value.upper().replace(" ", "").replace("-", "")
    if kind in ("CARD", "SSN"):
        return only_digits(value.removesuffix(".0")) or value
    if kind == "PHONE":
        return only_digits(value.replace("(0)", "")).lstrip("0")[-10:] or value
    return value


def _pattern_finder(name: str, pattern: str | re.Pattern[str]) -> Finder:
    """Return a finder for one of the user's patterns. Raise if its name or type is wrong."""
    if not isinstance(name, str) or not (name.isascii() and name.isidentifier()):
        raise ValueError(f"a pattern's name must be like 'EMPLOYEE_ID', not {name!r}")
    if not isinstance(getattr(pattern, "pattern", pattern), str):
        raise TypeError(f"the pattern {name} must be a str or a compiled str pattern")
    compiled = _compile_re2(name, pattern) if isinstance(pattern, str) else pattern
    kind = name.upper()
    group = compiled.groupindex.get("value", 0)

    def find(text: str) -> Iterator[Find]:
        for match in compiled.finditer(text):
            yield match.start(group), match.end(group), kind

    return find


def _compile_re2(name: str, pattern: str) -> Any:
    """Compile a pattern with RE2, which never backtracks."""
    import re2  # type: ignore[import-untyped]

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise ValueError(
            f"RE2 refuses the pattern {name}: {error.args[0].decode(errors='replace')}. "
            "For look-arounds or back-references pass re.compile(...), which may take more than linear time."
        ) from None


mask = Mask()
"""`Mask` with its defaults."""
