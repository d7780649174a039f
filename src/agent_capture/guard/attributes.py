"""The edit of one set of attributes: its keys' plan, and what that makes of the values."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from agent_capture.guard import values
from agent_capture.guard.edits import AttributeEdit, Attributes
from agent_capture.guard.keys import Plan, Treatment
from agent_capture.guard.run_errors import QuoteSearch

OTHER_TYPE = "_OTHER"
"""What is exported in place of an error's type that is prose."""

TYPE_PATTERN = r"(<class ')?[\w.:/<>$-]{1,200}('>)?"
NUMBER_PATTERN = r"-?\d{1,9}(?:\.\d{1,24})?(?:[eE]-\d{1,2})?"
"""Too short for a card, account or telephone number."""

_FINISH_REASON_PATTERN = r"[A-Za-z_.-]{1,40}"
_NUMBERS = (int, float)
# A longer list of numbers is an embedding, or a text as tokens.
_MAX_NUMBERS = 32


def edit_attributes(
    attributes: Attributes,
    plans: Mapping[tuple[str, ...], Plan],
    enclosing: Sequence[Attributes] = (),
    search: QuoteSearch | None = None,
) -> AttributeEdit:
    """Return the changes to these attributes.

    Args:
        attributes: Those of a span, an event, a link or a log record.
        plans: Those of its row.
        enclosing: Attributes that are exported anyway. A value that one of them has under the same key stays.
        search: Finds quotes of runs' errors, if there can be any.
    """
    plan = plans[tuple(attributes)]
    removed, replaced = [], {}
    for key, treatment in plan.checked:
        if search is None and treatment is Treatment.NO_QUOTES:
            continue
        value = attributes[key]
        if value is None or isinstance(value, _NUMBERS):
            continue
        is_shared = treatment is not Treatment.STACK and any(outer.get(key) == value for outer in enclosing)
        if treatment is not Treatment.NO_QUOTES and not is_shared:
            safe = _safe_part(treatment, value, attributes)
        elif search is not None:
            safe = search.cut(value)
        else:
            continue
        if safe is None:
            removed.append(key)
        elif safe is not value and safe != value:
            replaced[key] = safe
    return AttributeEdit((*plan.removed, *removed), replaced)


def has_text(value: object) -> bool:
    """Return whether a value holds anything but numbers and booleans."""
    if isinstance(value, (list, tuple)):
        return any(map(has_text, value))
    return bool(value) and not isinstance(value, _NUMBERS)


def _safe_part(treatment: Treatment, value: Any, attributes: Attributes) -> Any:
    """Return what stays of a value that is no number, or None if nothing does."""
    if treatment is Treatment.NO_TEXT:
        return value if _is_few_numbers(value) else None
    if treatment is Treatment.ERROR_TYPE:
        return value if _is_error_type(value) else OTHER_TYPE
    if treatment is Treatment.FINISH_REASON:
        return value if _is_finish_reason(value) else None
    if isinstance(value, str):
        return _safe_part_of_text(treatment, value, attributes)
    return None


def _safe_part_of_text(treatment: Treatment, text: str, attributes: Attributes) -> str | None:
    """Apply one of the treatments that let nothing but a text through."""
    match treatment:
        case Treatment.NUMBER if re.fullmatch(NUMBER_PATTERN, text, re.ASCII):
            return text
        case Treatment.URL:
            return values.url_origin(text)
        case Treatment.STATEMENT:
            return values.sql_without_literals(text, attributes.get("db.system.name") or attributes.get("db.system"))
        case Treatment.STACK:
            return values.frames_only(text, attributes.get("exception.message"), attributes.get("exception.type"))
    return None


def _is_few_numbers(value: object) -> bool:
    is_vector = isinstance(value, (list, tuple)) and len(value) > _MAX_NUMBERS
    return not is_vector and not has_text(value)


def _is_error_type(value: object) -> bool:
    return value == "" or re.fullmatch(TYPE_PATTERN, str(value), re.ASCII) is not None


def _is_finish_reason(value: object) -> bool:
    reasons = value if isinstance(value, (list, tuple)) else (value,)
    return all(re.fullmatch(_FINISH_REASON_PATTERN, str(reason)) for reason in reasons)
