"""The place in the application's own code where an error was raised."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from pathlib import PureWindowsPath

from agent_capture.core.names import is_name
from agent_capture.core.step import Frame, Step
from agent_capture.readers.base import exception_text, words
from agent_capture.readers.registry import Registry

# Besides the standard library, and the packages that readers name as their scopes or loggers.
_LIBRARIES = frozenset(
    words(
        """
        agent_capture opentelemetry openinference logfire wrapt tenacity backoff anyio trio sniffio gevent eventlet
        greenlet httpx httpx2 httpcore httpcore2 h11 h2 aiohttp requests urllib3 grpc websockets boto3 botocore
        aiobotocore starlette fastapi uvicorn flask werkzeug django asgiref pydantic pydantic_core pydantic_graph
        jsonschema cohere mistralai groq ollama vertexai instructor
        """
    )
)
_LIBRARY_PREFIXES = words(
    """
    langchain_ langgraph_ llama_index_ agent_framework_ google.api_core. google.auth. google.cloud.aiplatform
    java. javax. jakarta. jdk. sun. kotlin. kotlinx. reactor. okhttp3. org.springframework. org.apache. io.micrometer.
    io.opentelemetry. io.reactivex. io.netty. io.grpc. com.openai. com.anthropic. com.google. com.fasterxml.
    dev.langchain4j. azure.core.
    """
)
# Frameworks' packages, but as likely the application's own. They count only where they are installed.
_COMMON_NAMES = ("agents", "workflows")
# Whether these have frames of their own depends on the version of Python.
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")

# Stands for the package of an application's file, which a path does not show. So its `email.py` is not Python's.
_OWN_PACKAGE = "<application>."

_MAX_STACK_TRACE = 256 * 1024
_TRACEBACK = "Traceback (most recent call last):\n"
_PYTHON_FRAME = re.compile(r'  File "([^"]+)", line \d+, in (\S+)')
_GROUP_TRACEBACK = f"  + Exception Group {_TRACEBACK}"
_FIRST_MEMBER = "\n  +-+---------------- 1 ----------------\n"
_GROUP_MARGIN = re.compile(r"^  [|+] ?(?:Exception Group )?", re.MULTILINE)
# The folders that packages are imported from. The last two are AWS Lambda's.
_IMPORT_ROOT = re.compile(r"(?:/(?:site|dist)-packages|/lib(?:64)?/python3[.\d]*t?|/Lib|^/var/task|^/opt/python)(?=/)")
_JAVA_FRAME = re.compile(r"\tat (?:\S*/)?([\w.$]+)\.([\w$<>]+)\([^()]*\)")
_JAVASCRIPT_FRAME = re.compile(r" +at (?:async |new )?(?:(\S+)(?: \[as \w+\])? \()?([^()\s]+?):\d+:\d+\)?")


def error_site(step: Step, registry: Registry) -> str | None:
    """Return `module:function` of the innermost frame outside libraries, for the exception that ended a span."""
    for frame in reversed(step.error_frames or _recorded_frames(step)):
        module = frame.module.removeprefix(_OWN_PACKAGE)
        site = f"{module}:{frame.function.strip('<>')}"
        if frame.function not in _COMPREHENSIONS and not _is_library(frame, registry) and is_name(site):
            return site
    return None


def _is_library(frame: Frame, registry: Registry) -> bool:
    package = frame.module.partition(".")[0]
    if package in _COMMON_NAMES:
        return "-packages" in frame.path
    return (
        package in sys.stdlib_module_names
        or package in _LIBRARIES
        or frame.module.startswith(_LIBRARY_PREFIXES)
        or bool(registry.scope_readers(frame.module))
    )


def _recorded_frames(step: Step) -> list[Frame]:
    """Return the frames in a recorded stack trace, innermost last.

    A message can quote anything, a stack trace too. So frames are read only where no message can have put them.
    """
    text = exception_text(step, "exception.stacktrace")
    if len(text) > _MAX_STACK_TRACE:
        return []
    message = exception_text(step)
    if text.startswith(_TRACEBACK):
        return _python_frames(text, message)
    if text.startswith(_GROUP_TRACEBACK):
        return _group_frames(text)
    if message not in text:
        return []
    # Java and JavaScript start with the message.
    message_end = text.index(message) + len(message)
    after_message = text[message_end:].partition("\n")[2]
    return list(_frames_after_message(after_message))[::-1]


def _python_frames(text: str, message: str) -> list[Frame]:
    """Return the frames of a Python traceback, innermost last.

    Of a chain, only the first traceback, the root cause's, and the last, the exception's own, are certain.
    """
    first = _traceback_frames(text.removeprefix(_TRACEBACK))
    ending = f": {message}\n" if message else "\n"
    before_message, found, _ = text.rpartition(ending)
    _, is_chained, last = before_message.removeprefix(_TRACEBACK).rpartition(_TRACEBACK)
    if not found or not is_chained:
        return first
    if "\nDuring handling of the above exception" in before_message:
        return _traceback_frames(last)
    return _traceback_frames(last) + first


def _group_frames(text: str) -> list[Frame]:
    """Return the frames of an exception group, and then those of its first member. Messages stay behind a margin."""
    frames = []
    while text.startswith(_GROUP_TRACEBACK):
        group, _, members = text.partition(_FIRST_MEMBER)
        frames += _traceback_frames(_GROUP_MARGIN.sub("", group).removeprefix(_TRACEBACK))
        # Unindent the members, so that one that is a group too reads like the outermost.
        text = members.replace("\n  ", "\n").removeprefix("  ")
        text = text.replace("  | Exception Group", "  + Exception Group", 1)
    member = _GROUP_MARGIN.sub("", text)
    if member.startswith(_TRACEBACK):
        frames += _traceback_frames(member.removeprefix(_TRACEBACK))
    return frames


def _traceback_frames(text: str) -> list[Frame]:
    """Return the frames in the indented lines with which `text` begins."""
    frames = []
    for line in text.splitlines():
        if not line.startswith("  "):
            break
        match = _PYTHON_FRAME.fullmatch(line)
        if match:
            path, function = match.groups()
            frames.append(Frame(_module_at(path), function, path))
    return frames


def _module_at(path: str) -> str:
    """Return the name of the module in a file.

    A path shows the package only of what is installed. The application's own modules get their files' names.
    """
    *roots, rest = _IMPORT_ROOT.split(path.replace("\\", "/"))
    parts = rest.lstrip("/").removesuffix(".py").removesuffix("/__init__").split("/")
    return ".".join(parts) if roots else _OWN_PACKAGE + parts[-1]


def _frames_after_message(text: str) -> Iterator[Frame]:
    """Yield Java's or JavaScript's frames, innermost first, but for those of Node and its installed packages."""
    for line in text.splitlines():
        if not line.lstrip().startswith("at "):
            break
        java = _JAVA_FRAME.fullmatch(line)
        javascript = _JAVASCRIPT_FRAME.fullmatch(line)
        if java:
            # The compiler numbers inner classes and lambdas, as in `lambda$refund$0`.
            outer_class = java[1].partition("$")[0]
            method = java[2].removeprefix("lambda$").partition("$")[0]
            yield Frame(outer_class, method, "")
        elif javascript and "node_modules" not in javascript[2] and not javascript[2].startswith("node:"):
            function = (javascript[1] or "anonymous").rpartition(".")[2]
            file = PureWindowsPath(javascript[2]).stem.replace(".", "_")
            yield Frame(_OWN_PACKAGE + file, function, "")
