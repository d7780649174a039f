"""Dataset files. New cases go in after the last one, and all other text stays as it was, edits and layout included."""

from __future__ import annotations

import hashlib
import json
import os
import re
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import IO, Any

from agent_capture.core.json_values import load_json
from agent_capture.evals.fictional import fill_placeholders
from agent_capture.evals.formats import Format
from agent_capture.evals.writing import ExportNote, Json, Written, encode, open_note
from agent_capture.stores.files import atomic_write

_DECODER = json.JSONDecoder(strict=False)
_BETWEEN_VALUES = re.compile(r"[\s,:]*")


class DatasetError(Exception):
    """An existing file cannot be added to."""


@dataclass
class _Dataset:
    """A dataset's text, split at the place where new cases go."""

    before: str = ""
    after: str = ""
    identities: set[str] = field(default_factory=set)
    """Those of the cases that it has."""
    first_prefix: str = ""
    prefix: str = "\n"
    """What stands before each new case but the first."""

    def write(self, out: IO[bytes], new_cases: Iterable[tuple[str, Json]]) -> list[str]:
        """Write it with these cases, and return their ids. Each stands on a line of its own, so that it diffs well."""
        out.write(self.before.encode())
        ids: list[str] = []
        for record_id, case in new_cases:
            prefix = self.prefix if ids else self.first_prefix
            out.write(prefix.encode() + encode(case))
            ids.append(record_id)
        out.write(self.after.encode())
        return ids


def write_new(out: IO[bytes], layout: Format, path: Path, cases: Iterable[tuple[str, Json]]) -> Written:
    """Write a whole dataset to a stream. Each case is given with its record's id."""
    return Written(added=_empty_dataset(layout, path).write(out, cases))


def add_to_file(path: Path, layout: Format, cases: Iterable[tuple[str, Json]], replace: bool) -> Written:
    """Add the cases that were never exported to this file, or with `replace` write it anew. Raises `DatasetError`."""
    if _is_special(path):
        with atomic_write(path) as device:
            return write_new(device, layout, path, cases)
    target = Path(os.path.realpath(path))
    with open_note(target.with_name(f".{target.name}.exported")) as note:
        # Whoever deletes the whole file wants a new one.
        afresh = replace or not target.exists()
        if afresh:
            with atomic_write(path) as file:
                written = write_new(file, layout, path, cases)
        else:
            written = _add_cases(path, layout, cases, note)
        note.add([*written.added, *written.present], afresh)
    return written


def _is_special(path: Path) -> bool:
    """Whether something else than a file is there, such as a pipe. Raises `OSError` if nothing can be."""
    try:
        return not stat.S_ISREG(path.stat().st_mode)
    except FileNotFoundError:
        return False


def _add_cases(path: Path, layout: Format, cases: Iterable[tuple[str, Json]], note: ExportNote) -> Written:
    """Add the new cases to an existing file. It is not touched if there is none."""
    dataset = _read_dataset(path, layout)
    written = Written()

    def is_new(record_id: str, case: Json) -> bool:
        is_present = _identity(case, layout) in dataset.identities
        if layout.id_key is None and note.ids and record_id not in note.ids:
            # Another record asked the same. Only a file without a note has to be judged by its messages alone.
            is_present = False
        return written.is_new(record_id, note, is_present)

    new_cases = (each for each in cases if is_new(*each))
    first = next(new_cases, None)
    if first is not None:
        with atomic_write(path) as file:
            written.added = dataset.write(file, chain([first], new_cases))
    return written


def _identity(case: Json, layout: Format) -> str:
    """A case's id. In a format that has none, its messages up to the user's last stand for one."""
    if layout.id_key is not None:
        return str(_member(case, layout.id_key))
    messages = list(case["messages"])
    while messages and not _is_from_user(messages[-1]):
        messages.pop()
    # Release 0.1 exported placeholders as they were.
    return hashlib.sha256(json.dumps(fill_placeholders(messages), sort_keys=True).encode()).hexdigest()


def _is_from_user(message: object) -> bool:
    return isinstance(message, dict) and message.get("role") == "user"


def _empty_dataset(layout: Format, path: Path) -> _Dataset:
    document = layout.empty(path)
    if document is None:
        return _Dataset(after="\n")
    return _split_json(encode(document).decode() + "\n", layout)


def _read_dataset(path: Path, layout: Format) -> _Dataset:
    """Read a file of JSON Lines, YAML or JSON, and split it where new cases go. Raises `DatasetError`."""
    try:
        text = _read_text(path)
        if not text.strip():
            return _empty_dataset(layout, path)
        if layout.empty(path) is None:
            newline = _newline_of(text)
            return _Dataset(text.rstrip(), newline, _identities(_json_lines(text), layout), newline, newline)
        if path.suffix.lower() in (".yaml", ".yml") and not text.lstrip().startswith("{"):
            return _split_yaml(text, layout)
        return _split_json(text, layout)
    except ValueError as error:
        raise DatasetError(
            f"cannot add to {path}, which is left as it is: {error}. Mend it, choose another file, or use --replace"
        ) from None


def _read_text(path: Path) -> str:
    data = path.read_bytes()
    return data.decode(json.detect_encoding(data))


def _identities(cases: Iterable[Any], layout: Format) -> set[str]:
    """Return the identity of each case. Raises `ValueError` if one is not of this format."""
    identities = set()
    for number, case in enumerate(cases, 1):
        value = _member(case, layout.case_key) if isinstance(case, dict) else None
        if value is None or (layout.id_key is None and not isinstance(value, list)):
            raise ValueError(f"its case {number} has no {layout.case_key!r}, so it is in another format")
        identities.add(_identity(case, layout))
    return identities


def _json_lines(text: str) -> Iterator[Any]:
    for number, line in enumerate(re.finditer(r"^.*", text, re.MULTILINE), 1):
        if line[0].strip():
            try:
                yield load_json(line[0])
            except ValueError as error:
                raise ValueError(f"line {number} is {error}") from None


def _split_json(text: str, layout: Format) -> _Dataset:
    """Split a JSON document after the last of its cases."""
    cases = load_json(text)
    if layout.list_key is not None:
        cases = _member(cases, layout.list_key) if isinstance(cases, dict) else None
    if not isinstance(cases, list):
        raise ValueError("it has no list of cases, so it is in another format")
    identities = _identities(cases, layout)
    del cases  # `_end_of_member` parses them again, and memory need not hold both.
    closing = text.rindex("]") if layout.list_key is None else _end_of_member(text, layout.list_key) - 1
    before = text[:closing].rstrip()
    after = text[len(before) :]
    newline = _newline_of(text)
    if not identities:
        return _Dataset(before, newline + after.lstrip(), identities, newline, f",{newline}")
    return _Dataset(before, after, identities, f",{newline}", f",{newline}")


def _end_of_member(text: str, name: str) -> int:
    """Find where the value of this member ends, in the text of a valid JSON object."""
    position = text.index("{") + 1
    while True:
        key, position = _next_value(text, position)
        _, position = _next_value(text, position)
        if key in _spellings(name):
            return position


def _next_value(text: str, position: int) -> tuple[Any, int]:
    """Return the next JSON key or value from `position` on, and where it ends."""
    gap = _BETWEEN_VALUES.match(text, position)
    return _DECODER.raw_decode(text, gap.end() if gap else position)


def _split_yaml(text: str, layout: Format) -> _Dataset:
    """Split YAML in block style, as `Dataset.to_file` of pydantic-evals writes it. That package brings PyYAML."""
    try:
        yaml = import_module("yaml")
    except ImportError:
        raise ValueError("it is YAML, and PyYAML is not installed") from None
    try:
        document, root = yaml.safe_load(text), yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError:
        raise ValueError("it is not valid YAML") from None
    cases = document.get(layout.list_key) if isinstance(document, dict) else None
    node = None
    if cases:
        node = next((value for key, value in root.value if key.value == layout.list_key), None)
    if not isinstance(cases, list) or node is None or node.flow_style:
        raise ValueError(f"it has no {layout.list_key!r} with an item on each line")
    # The list ends where the next key, or the file, begins.
    end = node.end_mark.index
    newline = _newline_of(text)
    prefix = f"{newline}{' ' * node.start_mark.column}- "
    return _Dataset(text[:end].removesuffix(newline), newline + text[end:], _identities(cases, layout), prefix, prefix)


def _newline_of(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _spellings(key: str) -> tuple[str, str]:
    """Return a key in snake case and in camel case. ADK's tools write `eval_id` as `evalId` too."""
    return key, re.sub("_(.)", lambda match: match[1].upper(), key)


def _member(value: Json, key: str) -> Any:
    """Return an object's member under either spelling of `key`, or None."""
    return next((value[spelling] for spelling in _spellings(key) if spelling in value), None)
