"""`mask`: replace personal data and secrets with numbered placeholders."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from agent_capture.composing import handles_conversation, text_set
from agent_capture.core.fields import map_content
from agent_capture.core.json_values import clean_text
from agent_capture.core.record import CaptureRecord
from agent_capture.redactors.masking import KINDS, Find, Finder
from agent_capture.redactors.masking.engine import Engine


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
        skipped = frozenset(kind.upper() for kind in text_set("skip", skip))
        unknown = skipped.difference(KINDS)
        if unknown:
            raise ValueError(f"cannot skip {min(unknown)!r}: the kinds are {', '.join(KINDS)}")
        self._engine = Engine(text_set("keys", keys), text_set("allow", allow), skipped)
        self._engine.finders += [_pattern_finder(name, pattern) for name, pattern in (patterns or {}).items()]

    @handles_conversation
    def __call__(self, record: CaptureRecord) -> CaptureRecord:
        pieces: list[Any] = []

        def take_out(piece: Any) -> str:
            pieces.append(piece)
            return ""

        emptied = map_content(record, take_out)
        self._engine.mask(pieces)
        masked = iter(pieces)
        return map_content(emptied, lambda _: next(masked))

    def text(self, text: str) -> str:
        """Mask a single text."""
        pieces = [clean_text(text)]
        self._engine.mask(pieces)
        return pieces[0]


def _pattern_finder(name: str, pattern: str | re.Pattern[str]) -> Finder:
    if not isinstance(name, str) or not (name.isascii() and name.isidentifier()):
        raise ValueError(f"a pattern's name must be like 'EMPLOYEE_ID', not {name!r}")
    if not isinstance(getattr(pattern, "pattern", pattern), str):
        raise TypeError(f"the pattern {name} must be a str or a compiled str pattern")
    compiled = _linear(name, pattern) if isinstance(pattern, str) else pattern
    kind, group = name.upper(), compiled.groupindex.get("value", 0)

    def find(text: str) -> Iterator[Find]:
        for match in compiled.finditer(text):
            yield match.start(group), match.end(group), kind

    return find


def _linear(name: str, pattern: str) -> Any:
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
