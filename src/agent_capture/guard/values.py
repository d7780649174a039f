"""The part of a URL, a database statement or a stack trace that holds no content."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from urllib.parse import urlsplit

from agent_capture.readers.base import words

OMITTED = "<error text omitted>"
"""What stands in place of an error's text, and of all that follows it."""

PYTHON_STACK_HEADER = "Traceback (most recent call last):"

_MAX_STATEMENT = 4096
_MAX_FRAME = 1000
_MAX_DEPTH = 8

# In these databases "..." is always an identifier.
_QUOTING_IDENTIFIERS = words(
    """
    postgresql cockroachdb redshift aws.redshift oracle oracle.db mssql microsoft.sql_server db2 ibm.db2 h2 h2database
    hsqldb derby firebird firebirdsql hanadb sap.hana teradata trino vertica clickhouse duckdb snowflake
    """
)
_SQL_SYSTEMS = frozenset((*_QUOTING_IDENTIFIERS, *words("mysql mariadb sqlite other_sql spanner gcp.spanner hive")))

# `re` compiles these patterns when they are first needed, which keeps them out of the start-up time.
_PLAIN_WORDS_AND_HOSTS = r"(?:[a-z]{2,5}://[\w.:-]{1,300}(?![\w.:-]{0,300}@)|[\w .:-]){0,300}"
_SQL_VERB = (
    r"(?i)[\s(]*(select|insert|update|delete|merge|replace|with|create|alter|drop|truncate|begin|start|commit"
    r"|rollback|savepoint|release|call|exec|execute|explain|pragma|set|show)\b"
)
# An escape, a dollar quote, Oracle's q-quote and a triple quote each hide where a literal ends.
_SQL_DOUBT = r"""\\|\$\w*\$|\b[nN]?[qQ]'|'{3}[^']|"{3}"""
_SQL_TOKEN = r"""(?xs)
    (?P<comment> --[^\n]* | \#[^\n]* | /\*(?:(?!/\*).)*?\*/ )
  | (?P<literal> '(?:[^']|'')*' | (?<![\w$:?@])\.?\d(?:[eE][+-]|[\w.])* )
  | (?P<quoted> "(?:[^"]|"")*" )
  | `[^`]*`
  | (?P<unclosed> ['"`] | /\* )
"""
_BEFORE_IDENTIFIER = r"(?i)(?:\.|\b(?:from|join|into|update|table|as)\s+)$"

_JS_FILE = r"(?:\S*[/\\]\S*|node:\S+|\S+\.\w+|\S*<anonymous>)"
_JS_PLACE = rf"(?:{_JS_FILE}:\d+(?::\d+)?|<anonymous>|native|index \d+)"
_GO_FILE = r"\t?\S+\.go:\d+(?: \+0x[0-9a-f]+)?"
_FRAMES = (
    # Python
    r'File "(?:(?:[/<]|[A-Za-z]:\\)[^"]*|[^"\s]+)", line \d+(?:, in [\w.<>]+)?',
    # JavaScript and Rust
    rf"at (?:async )?(?:new )?[\w$.<>#/@:-]+(?: \[as [\w$.]+\])? \({_JS_PLACE}\)",
    rf"at (?:async )?{_JS_FILE}:\d+:\d+",
    # Java and Kotlin
    r"at [\w$./<>@+-]+\((?:[\w$.-]+\.\w+(?::\d+)?|Native Method|Unknown Source|<generated>)\)(?: ~?\[\S*\])?",
    # .NET
    r"at [\w`+<>|\[\],]+\.[\w.`+<>|\[\],]+\((?:[\w.`&\[\]]+ \w+(?:, )?)*\)(?: in \S+:line \d+)?",
    # Go
    _GO_FILE,
    # Ruby
    r"(?:from )?\S+\.rb:\d+:in [`'][\w:#.<>?! ()]+'",
)
# The margin is that of Python's exception groups.
_FRAME_LINE = rf"[ \t|]*(?:{'|'.join(_FRAMES)})"
# Go names a frame's function on the line before its file. By itself that line could be anybody's code.
_GO_FUNCTION = r"[\w/-]+\.[\w./()*\[\]-]+\((?:[{}, .?]|0x[0-9a-f]+\b)*\)"
_STACK_START = rf"Traceback \(most recent|(?<![\w.$])[\w.$]*(?:Error|Exception)\b|{OMITTED}"
_MESSAGE_LINE = r"(?m)^(?:[ \t]*\| |[ \t]*(?:Caused by|Suppressed): | ---> )?[\w.$<>]{1,200}: (.+)"


def url_origin(url: str) -> str | None:
    """Return the scheme, host and port of a URL, or None if it has no host."""
    try:
        parts = urlsplit(url)
        # Reading the port raises unless it is a number.
        if not (parts.scheme and parts.hostname) or parts.port == 0:
            return None
    except ValueError:
        return None
    host = parts.netloc.rpartition("@")[2]
    return f"{parts.scheme}://{host}" if re.fullmatch(r"[\w.:\[\]-]+", host) else None


def before_request_text(line: str) -> str:
    """Return an HTTP client's log line up to its first path, quotation or bracket. A URL's host stays.

    If that loses nothing, `line` itself is returned.
    """
    kept = re.match(_PLAIN_WORDS_AND_HOSTS, line)[0].rstrip()  # type: ignore[index]  # It matches any text.
    return line if kept == line else kept


def sql_verb(text: str) -> str:
    """Return the keyword with which `text` starts, if it starts like SQL, or else an empty text."""
    match = re.match(_SQL_VERB, text)
    return match[1] if match else ""


def sql_without_literals(statement: str, system: object) -> str | None:
    """Return the statement with `?` for each literal and without comments, or None if it may not be plain SQL."""
    if not isinstance(system, str) or system not in _SQL_SYSTEMS:
        return None
    if len(statement) > _MAX_STATEMENT or re.search(_SQL_DOUBT, statement):
        return None
    pieces, position = [], 0
    for token in re.finditer(_SQL_TOKEN, statement):
        # Only in MySQL does `#` surely begin a comment.
        is_doubtful_comment = token[0].startswith("#") and system not in ("mysql", "mariadb")
        if token["unclosed"] or is_doubtful_comment:
            return None
        pieces.append(statement[position : token.start()])
        position = token.end()
        is_quoted_text = token["quoted"] and not _is_identifier(token, system)
        if token["literal"] or is_quoted_text:
            pieces.append("?")
        elif token["comment"]:
            pieces.append(" ")
        else:
            pieces.append(token[0])
    masked = "".join(pieces) + statement[position:]
    return masked if sql_verb(masked) else None


def _is_identifier(quoted: re.Match[str], system: str) -> bool:
    """Return whether a double-quoted token is a name. SQLite takes it for a text where it can be one."""
    if system != "sqlite":
        return system in _QUOTING_IDENTIFIERS
    before = quoted.string[max(0, quoted.start() - 16) : quoted.start()]
    return quoted.string.startswith(".", quoted.end()) or re.search(_BEFORE_IDENTIFIER, before) is not None


def frames_only(stack: str, message: object = None, error_type: object = None) -> str | None:
    """Return the lines of a stack trace, in any common language, that are wholly a frame. None if there are none.

    A Python stack keeps its heading and ends in `error_type`, since backends know it by those.
    """
    if isinstance(message, str) and "\n" in message:
        # A message may itself hold a stack trace, such as that of code that a model wrote.
        stack = stack.replace(message, "")
    frames = _frame_lines(stack)
    if not frames:
        return None
    if PYTHON_STACK_HEADER not in stack:
        return "\n".join(frames)
    lines = [PYTHON_STACK_HEADER, *(f"  {frame.lstrip(' |')}" for frame in frames)]
    if isinstance(error_type, str) and re.fullmatch(r"(?a)[\w.<>]{1,200}", error_type):
        lines.append(error_type)
    return "\n".join(lines)


def stacks_in(value: object, depth: int = _MAX_DEPTH) -> Iterator[str]:
    """Yield the texts that hold a stack trace, in a value and in its lists and maps."""
    if isinstance(value, str):
        if "\n" in value and _frame_lines(value):
            yield value
    elif depth > 0 and isinstance(value, (list, tuple, Mapping)):
        items = value.values() if isinstance(value, Mapping) else value
        for item in items:
            yield from stacks_in(item, depth - 1)


def stack_start(text: str) -> int:
    """Return where the stack trace in a text begins: at its heading or its error's class, or else at 0."""
    first_frame = _frame_lines(text)[0]
    before_frames = text.partition(first_frame)[0]
    start = re.search(_STACK_START, before_frames)
    return start.start() if start else 0


def messages_in_stack(stack: str) -> list[re.Match[str]]:
    """Find the `Type: message` lines of a stack trace, its causes' included. Group 1 is the message."""
    return list(re.finditer(_MESSAGE_LINE, stack))


def _frame_lines(stack: str) -> list[str]:
    lines = [line for line in stack.splitlines() if len(line) <= _MAX_FRAME]
    return [line for line, following in pairwise([*lines, ""]) if _is_frame(line, following)]


def _is_frame(line: str, following: str) -> bool:
    """Return whether a line is wholly a frame, or is the function of the Go frame on the following line."""
    if re.fullmatch(_FRAME_LINE, line):
        return True
    return bool(re.fullmatch(_GO_FILE, following) and re.fullmatch(_GO_FUNCTION, line))
