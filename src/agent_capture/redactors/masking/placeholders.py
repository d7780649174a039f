"""One placeholder for each value of a record, however it is written."""

import re

from agent_capture.redactors.masking.patterns import only_digits
from agent_capture.redactors.masking.view import view_of

PLACEHOLDER = re.compile(r"<[A-Z][A-Z0-9_]{0,63}_[0-9]{1,9}>")


class Placeholders:
    def __init__(self, text: str) -> None:
        # An earlier redactor's placeholders stand for other values.
        self._taken = set(PLACEHOLDER.findall(text)) if "<" in text else set()
        self._counts: dict[str, int] = {}
        self._given: dict[str, str] = {}

    def of(self, value: str, kind: str) -> str:
        same = identity(value, kind)
        placeholder = self._given.get(same)
        while placeholder is None or placeholder in self._taken:
            number = self._counts[kind] = self._counts.get(kind, 0) + 1
            placeholder = self._given[same] = f"<{kind}_{number}>"
        return placeholder


def identity(value: str, kind: str) -> str:
    """What stays the same between two ways to write one value."""
    if (not value.isascii() or "%" in value or "\\" in value or "&" in value) and (view := view_of(value)):
        value = view.text
    if kind in ("EMAIL", "IP"):
        return value.lower()
    if kind == "IBAN":
        return value.upper().replace(" ", "").replace("-", "")
    if kind in ("CARD", "SSN"):
        return only_digits(value.removesuffix(".0")) or value
    if kind == "PHONE":
        return only_digits(value.replace("(0)", "")).lstrip("0")[-10:] or value
    return value
