"""The table of a record's fields, and all that follows from it.

Each field of a record, and of the parts inside one, is declared with `structure()` or `content()`. The JSON form, the
log body, the JSON Schema, and what redactors and truncation touch are all worked out here from those declarations.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from agent_capture.core.json_values import as_text, json_safe, json_text

if TYPE_CHECKING:
    from agent_capture.assembly.event import RunEvent

Source = Callable[["RunEvent"], Any]
"""Returns a field's value for a finished run."""

Part = TypeVar("Part")
"""A dataclass whose fields were declared here: a record, a tool call, a conversation and so on."""

MAX_INTEGER = 2**63 - 1
"""The greatest that OTLP can hold."""

_DECLARATION = "agent_capture"


@dataclass(frozen=True)
class Shape:
    """The JSON type of a field."""

    types: tuple[type, ...]
    """The Python types that a reader accepts."""
    schema: Mapping[str, Any]
    write: Callable[[Any], Any] = json_safe
    """Makes a JSON value of whatever a redactor has put into the field."""
    read: Callable[[Any], Any] | None = None
    part: type | None = None
    """The class of the value, or of each item, if that has declared fields of its own."""
    is_list: bool = False


def _finite(value: Any) -> float:
    if not math.isfinite(value):
        raise ValueError("JSON has no infinite numbers")
    return float(value)


def _write_texts(values: Any) -> list[str]:
    return list(map(as_text, values))


def _read_texts(values: Any) -> tuple[str, ...]:
    return tuple(map(str, values))


def _write_integer(value: Any) -> int:
    """Return the nearest integer that OTLP can hold."""
    number = int(value)
    if abs(number) <= MAX_INTEGER:
        return number
    return MAX_INTEGER if number > 0 else -MAX_INTEGER


def _write_scalars(values: Any) -> dict[str, Any]:
    """Return a flat map that OTLP can hold. Any other value becomes text."""
    scalars: dict[str, Any] = json_safe(dict(values), max_depth=1)
    for key, value in scalars.items():
        if value is None or (isinstance(value, int) and abs(value) > MAX_INTEGER):
            scalars[key] = as_text(value)
    return scalars


TEXT = Shape((str,), {"type": "string"}, as_text)
INTEGER = Shape((int,), {"type": "integer"}, _write_integer)
NUMBER = Shape((int, float), {"type": "number"}, _finite)
BOOLEAN = Shape((bool,), {"type": "boolean"}, bool)
ANY = Shape((object,), {})
TEXTS = Shape((list, tuple), {"type": "array", "items": TEXT.schema}, _write_texts, _read_texts, is_list=True)
SCALARS = Shape(
    (Mapping,),
    {"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}},
    _write_scalars,
    dict,
)


def constrained(shape: Shape, **schema: Any) -> Shape:
    """`shape` with further JSON Schema keywords. They describe what is written, and readers do not enforce them."""
    return dataclasses.replace(shape, schema={**shape.schema, **schema})


def one(part: type) -> Shape:
    """The shape of a field that holds one part."""
    return Shape((Mapping,), {}, part=part)


def many(part: type) -> Shape:
    """The shape of a field that holds a list of parts."""
    return Shape((list, tuple), {}, part=part, is_list=True)


class Field(msgspec.Struct, frozen=True):
    """One row of the table."""

    shape: Shape
    is_content: bool
    needs_content: bool
    """A structure-only record does not have it. True of all content, and of counts that describe content."""
    always: bool
    """Its key is written even when its value is the default."""
    default: Any
    """What an absent key is read as. `MISSING` makes the key a required one."""
    source: Source | None = None
    is_late: bool = False
    name: str = ""
    key: str = ""
    takes_anything: bool = False
    """It needs no check: any value can be written as a text or as JSON, though not as a number, a list or a part."""

    @property
    def is_json_text_in_log(self) -> bool:
        """Whether a log body has it as JSON text. Content of no fixed type does, so that a back end can index it."""
        return self.is_content and str not in self.shape.types


def structure(
    shape: Shape,
    default: Any = MISSING,
    *,
    source: Source | None = None,
    always: bool = False,
    if_absent: Any = MISSING,
    needs_content: bool = False,
) -> Any:
    """Declare a field that never holds a user's or a model's words, and so bypasses the redactor.

    Args:
        shape: Its JSON type.
        default: Its value when it is unknown. The key is then left out, unless `always` is set.
        source: Gives a record's field its value. Only numbers and names, or lists of names, are kept of that.
        always: Write the key whatever the value. A field with no default is always written.
        if_absent: What to read an absent key as, for a field with no default.
        needs_content: Write it only in a record that has content.
    """
    absent = default if if_absent is MISSING else if_absent
    row = Field(shape, False, needs_content, always or default is MISSING, absent, source)
    return dataclasses.field(default=default, metadata={_DECLARATION: row})


def content(
    shape: Shape, default: Any = MISSING, *, source: Source | None = None, always: bool = False, late: bool = False
) -> Any:
    """Declare a field that may hold a user's or a model's words. It leaves only through a redactor.

    With `late`, redactors see it after the other fields, which decides how placeholders are numbered.
    """
    absent = "" if default is MISSING else default
    row = Field(shape, True, True, always or default is MISSING, absent, source, late)
    return dataclasses.field(default=default, repr=False, metadata={_DECLARATION: row})


_PerClass = Callable[[type], tuple[Field, ...]]
_cached: Callable[[_PerClass], _PerClass] = functools.cache


@_cached
def table(part: type) -> tuple[Field, ...]:
    """The declared fields of a class. One that is not declared is never written."""
    rows = []
    for field in dataclasses.fields(part):
        if _DECLARATION in field.metadata:
            first, *others = field.name.split("_")
            key = first + "".join(word.title() for word in others)
            row = field.metadata[_DECLARATION]
            takes_anything = row.shape.write in (as_text, json_safe) and row.shape.part is None
            rows.append(msgspec.structs.replace(row, name=field.name, key=key, takes_anything=takes_anything))
    return tuple(rows)


def write(part: Any, with_content: bool, as_log_body: bool = False) -> dict[str, Any]:
    """The JSON object for a part. Unless `with_content` is set, it has no content, whatever the part holds."""
    kind: type = type(part)
    defaults, writers = _form(kind, with_content, as_log_body)
    data = defaults.copy()
    for name, key, default, write_value in writers:
        value = getattr(part, name)
        if value is not default:
            data[key] = write_value(value)
    return data


_Writer = tuple[str, str, Any, Callable[[Any], Any]]


# Deciding all this for each field of each record took twice as long as the writing.
@functools.cache
def _form(part: type, with_content: bool, as_log_body: bool) -> tuple[dict[str, Any], list[_Writer]]:
    """The keys that are always written, with their defaults, and how to write each field that differs from those."""
    defaults = dict.fromkeys(getattr(part, "_LEADING_KEYS", ()))
    writers: list[_Writer] = []
    for field in table(part):
        if field.always:
            defaults[field.key] = field.default
        if with_content or not field.needs_content:
            # Even an empty list is written anew, so that no two objects share one.
            default = MISSING if field.always and field.shape.is_list else field.default
            writers.append((field.name, field.key, default, _value_writer(field, with_content, as_log_body)))
    return defaults, writers


def _value_writer(field: Field, with_content: bool, as_log_body: bool) -> Callable[[Any], Any]:
    """Return the function that makes the written form of this field's value."""
    shape = field.shape
    if as_log_body and field.is_json_text_in_log:
        write_json = _value_writer(field, with_content, as_log_body=False)
        return lambda value: json_text(write_json(value))
    if shape.part is None:
        return shape.write
    if shape.is_list:
        return lambda parts: [write(part, with_content, as_log_body) for part in parts]
    return lambda part: write(part, with_content, as_log_body)


def _parts_in(value: Any, shape: Shape) -> list[Any]:
    """Return the part or parts in a field's value, as a list. Raises `TypeError` for anything else."""
    assert shape.part is not None
    items = list(value) if shape.is_list else [value]
    for item in items:
        if not isinstance(item, shape.part):
            raise TypeError(f"expected a {shape.part.__name__}, not {type(item).__name__}")
    return items


def read(part: type[Part], data: Any, with_content: bool, as_log_body: bool = False) -> Part:
    """The reverse of `write`. Unknown keys are ignored. A `ValueError` names the key, and never quotes its value."""
    noun = getattr(part, "_NOUN", part.__name__.lower())
    if not isinstance(data, Mapping):
        raise ValueError(f"a {noun} must be a JSON object, not {type(data).__name__}")
    values = {}
    for field in table(part):
        value = data.get(field.key)
        if field.needs_content and not with_content:
            value = None
        if value is None:
            if field.default is MISSING:
                raise ValueError(f"the {noun} has no {field.key!r}")
            values[field.name] = field.default
            continue
        is_json_text = as_log_body and field.is_json_text_in_log
        if is_json_text:
            value = _decoded(value, f"a {noun}'s {field.key!r}")
        if not isinstance(value, field.shape.types):
            raise ValueError(f"the {noun}'s {field.key!r} has the wrong type: {type(value).__name__}")
        values[field.name] = _read_value(value, field.shape, with_content, as_log_body and not is_json_text)
    return part(**values)


def _read_value(value: Any, shape: Shape, with_content: bool, as_log_body: bool) -> Any:
    if shape.part is None:
        return value if shape.read is None else shape.read(value)
    if shape.is_list:
        return tuple(read(shape.part, item, with_content, as_log_body) for item in value)
    return read(shape.part, value, with_content, as_log_body)


def _decoded(text: Any, what: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (TypeError, ValueError, RecursionError):
        raise ValueError(f"{what} must be JSON text in a log body") from None


def map_content(part: Part, function: Callable[[Any], Any]) -> Part:
    """A copy of `part` with `function` applied to each piece of content in it, at any depth.

    A piece is a text, or a tool's arguments or result. `function` gets JSON's types only, so that no object can turn
    into unredacted text when the record is written.
    """
    changes: dict[str, Any] = {}
    for field in _fields_with_content(type(part)):
        value, shape = getattr(part, field.name), field.shape
        if value is None:
            continue
        if shape.part is not None:
            mapped = [map_content(item, function) for item in _parts_in(value, shape)]
            changes[field.name] = tuple(mapped) if shape.is_list else mapped[0]
        elif shape.is_list:
            changes[field.name] = tuple(map(function, shape.write(value)))
        else:
            changes[field.name] = function(shape.write(value))
    return copy_with(part, changes)


def with_structure_of(given: Part, changed: Part) -> Part:
    """`changed`, with the structure of `given` wherever its own is None. Raises if a new value cannot be written."""
    restored = {}
    for field in table(type(given)):
        value, before = getattr(changed, field.name), getattr(given, field.name)
        if value is before:
            continue
        if value is None and not field.is_content:
            restored[field.name] = before
        elif not field.takes_anything:
            _check(value, field)
    return copy_with(changed, restored) if restored else changed


def _check(value: Any, field: Field) -> None:
    """Raise if `value` could not be written in this field."""
    shape = field.shape
    if value is None and field.default is None:
        return
    if shape.part is None:
        shape.write(value)
        return
    for item in _parts_in(value, shape):
        for inner in table(type(item)):
            if not inner.takes_anything:
                _check(getattr(item, inner.name), inner)


def without_content(part: Part) -> Part:
    """A copy of `part` with its structure alone."""
    changes = {}
    for field in table(type(part)):
        if field.needs_content:
            changes[field.name] = field.default
        elif field.shape.part is not None:
            items = tuple(map(without_content, _parts_in(getattr(part, field.name), field.shape)))
            changes[field.name] = items if field.shape.is_list else items[0]
    return copy_with(part, changes)


@_cached
def _fields_with_content(part: type) -> tuple[Field, ...]:
    """Return the fields that are content or may contain some, in the order in which redactors see them."""
    found = [field for field in table(part) if field.is_content or field.shape.part is not None]
    return tuple(sorted(found, key=lambda field: field.is_late))


def copy_with(part: Part, changes: Mapping[str, Any]) -> Part:
    """`dataclasses.replace` for these plain classes. It takes 1 µs for a record, where that takes 10."""
    copy = object.__new__(type(part))
    object.__setattr__(copy, "__dict__", {**part.__dict__, **changes})
    return copy


def json_schema(part: type) -> dict[str, Any]:
    """The JSON Schema of a part. It allows further keys, which later releases may add."""
    rows = table(part)
    return {
        "type": "object",
        "required": [field.key for field in rows if field.always],
        "properties": {field.key: _field_schema(field) for field in rows},
    }


def _field_schema(field: Field) -> dict[str, Any]:
    shape = field.shape
    schema = dict(shape.schema)
    if shape.part is not None:
        schema = json_schema(shape.part)
        if shape.is_list:
            schema = {"type": "array", "items": schema}
        elif field.is_json_text_in_log:
            schema["type"] = ["object", "string"]
    if field.always and field.default is None and "type" in schema:
        schema["type"] = [schema["type"], "null"]
    return schema


def structure_only_schema(part: type) -> dict[str, Any]:
    """What else holds for a part that has no content."""
    properties: dict[str, Any] = {}
    for field in table(part):
        if field.needs_content:
            properties[field.key] = {"const": field.default} if field.always else False
        elif field.shape.part is not None:
            inner = structure_only_schema(field.shape.part)
            properties[field.key] = {"items": inner} if field.shape.is_list else inner
    return {"properties": properties}
