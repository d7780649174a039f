"""Answers to tool calls, from a case's `tools`."""

from __future__ import annotations

import ast
import builtins
import copy
import re
import site
import sys
import sysconfig
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from agent_capture.core.json_values import as_text, load_json
from agent_capture.evals.cases import AgentCase, CaseError, ToolEntry
from agent_capture.evals.writing import encode
from agent_capture.manual import content

Refuse = Callable[[str], CaseError]
"""Notes why the test must fail, and returns an error to raise."""

_CLASS_AND_MESSAGE = re.compile(r"([A-Za-z_][\w.]*)(?:: ?(.*))?", re.DOTALL)
_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), *site.getsitepackages())


class RecordedToolError(Exception):
    """A recorded error whose class is not known."""


class ReportedToolError(RecordedToolError):
    """A recorded error of unknown class, in a run that went on. A hook tells the model of it where it can."""


class RecordedTools:
    """The tools of one replay: which of them run, and what the others answer."""

    def __init__(self, case: AgentCase, real: Iterable[str], stubbed: Iterable[str], refuse: Refuse) -> None:
        self.case = case
        self.real = frozenset(real)
        self.stubbed = frozenset(stubbed)
        self.refuse = refuse
        self.answered: Counter[str] = Counter()
        """How many calls of each tool were answered from the case."""
        self._unused = list(case.tools)
        self._lock = threading.Lock()

    def answer(self, name: str, *spellings: Any) -> Any:
        """Return the recorded result of a call, or raise its recorded error.

        `spellings` are the call's arguments: as the model wrote them, and as validation left them where that differs.
        """
        __tracebackhide__ = True
        arguments = [load_json(content.safely(content.as_json, each)) for each in spellings]
        entry = self._take_entry(name, arguments)
        if entry is None:
            missing = encode({"name": name, "arguments": arguments[0], "result": "..."}).decode()
            raise self.refuse(
                f"the agent called {name!r}, and the case has no entry for that call. The tool did not run.\n"
                f'Add this to "tools" in {self.case.path}, with a result, or name the tool in real=[...]:\n{missing}'
            )
        if entry.error:
            raise self._error_of(entry)
        return copy.deepcopy(entry.result)

    def forbid(self, name: str, kind: str) -> None:
        """Stop a tool that cannot be answered from a case, unless it is named in `real`."""
        __tracebackhide__ = True
        if name not in self.real:
            raise self.refuse(f"{name!r} is {kind}. It was stopped. To let it run, pass real=[{name!r}]")

    def _take_entry(self, name: str, spellings: list[Any]) -> ToolEntry | None:
        """The first matching entry that is unused, or else the last that matches."""

        def matches(entry: ToolEntry) -> bool:
            return any(entry.matches(name, arguments) for arguments in spellings)

        with self._lock:
            self.answered[name] += 1
            for position, entry in enumerate(self._unused):
                if matches(entry):
                    return self._unused.pop(position)
        return next(filter(matches, reversed(self.case.tools)), None)

    def _error_of(self, entry: ToolEntry) -> Exception:
        """Make the exception that a text such as `KeyError: 'b-7'` stands for."""
        text = entry.error if isinstance(entry.error, str) else as_text(entry.result or "The tool failed.")
        named = self._exception_named_in(text)
        if named is not None:
            return named
        original = self.case.record
        if original.status != "failed":
            return ReportedToolError(text)
        was_last_call = any(call.error and call.name == entry.name for call in original.tool_calls[-1:])
        if original.error_type and was_last_call:
            # A record of release 0.1 has a class only for the run, which this call ended.
            return _new_exception(_loaded_exception(original.error_type) or Exception, original.error_type, text)
        return RecordedToolError(text)

    def _exception_named_in(self, text: str) -> Exception | None:
        """Make the exception whose class a text starts with. None unless that class is loaded, or was recorded."""
        parts = _CLASS_AND_MESSAGE.fullmatch(text)
        if parts is None:
            return None
        name, message = parts[1], parts[2] or ""
        was_recorded = any(call.error_type == name for call in self.case.record.tool_calls)
        if name == "Error" and not was_recorded:
            # Frameworks begin the text of any failure with "Error: ".
            return None
        loaded = _loaded_exception(name)
        if loaded is None and not was_recorded:
            return None
        return _new_exception(loaded or Exception, name, message)


def _loaded_exception(name: str) -> type[Exception] | None:
    """Find an exception class by its name, so that the application's `except` works. A case file imports nothing."""
    module, _, short_name = name.rpartition(".")
    found = [kind for kind in _subclasses(Exception) if kind.__name__ == short_name]

    def rank(kind: type) -> tuple[bool, ...]:
        return kind.__module__ == module, kind.__module__ == builtins.__name__, is_the_applications(kind)

    return max(found, key=rank, default=None)


def _subclasses(kind: type[Exception]) -> Iterator[type[Exception]]:
    """Yield a class and its subclasses at any depth, without the stand-ins that `_new_exception` makes."""
    if not issubclass(kind, _StandInError):
        yield kind
        for subclass in kind.__subclasses__():
            yield from _subclasses(subclass)


def is_the_applications(definition: Callable[..., Any]) -> bool:
    """Whether a class or function is the user's own, and no installed package's."""
    module = definition.__module__ or ""
    file = getattr(sys.modules.get(module), "__file__", None)
    if not file or module.startswith("agent_capture."):
        return False
    return not file.startswith(_LIBRARY_FOLDERS)


class _StandInError(Exception):
    """Mixed into a recorded class whose constructor needs more than a message."""

    def __init__(self, message: str) -> None:
        BaseException.__init__(self, message)

    def __str__(self) -> str:
        return str(self.args[0])


def _new_exception(kind: type[Exception], name: str, message: str) -> Exception:
    """Make an exception of this class and name whose `str` is `message`."""
    short_name = name.rpartition(".")[2]
    if kind.__name__ == short_name:
        with suppress(Exception):
            # The text of a KeyError is the `repr` of its key.
            error = kind(ast.literal_eval(message) if kind is KeyError else message)
            if str(error) == message:
                return error
    try:
        stand_in: type[Exception] = type(short_name, (_StandInError, kind), {"__module__": kind.__module__})
        return stand_in(message)
    except TypeError:
        # A class that is written in C or Rust may allow no subclass.
        return _new_exception(Exception, name, message)
