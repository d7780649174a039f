"""The spellings by which an error's message is known in other texts, and what counts as a quote of one."""

from __future__ import annotations

import errno
import functools
import json
import os
import re
from http import HTTPStatus
from typing import NamedTuple

MIN_DISTINCTIVE_LENGTH = 12
"""A shorter message, such as `'id'`, turns up by chance."""
SEARCHED_LENGTH = 4096

_START_LENGTH = 40
_MAX_INNER_PARTS = 16

_GROUP_SUFFIX = r" \(\d+ sub-exceptions?\)$"
_QUOTE_MARK = r"(?<![A-Za-z])'|'(?![A-Za-z])"
_QUOTED = r"""(?<![A-Za-z])(["'])(.*?)\1(?![A-Za-z])"""
_CODE_PREFIX = (
    r"^(?:\[(?:errno|winerror) -?\d+\] |-?\d{1,3}, '"
    r"|(?:http |http error |error code: )?\d{3}(?::? |$)(?:(?:client|server) error: )?)"
)
# How the operating system, httpx and requests begin a message that goes on with a path or a URL.
_EVERYDAY_LEAD = r"(?:(?:Client|Server) error ')?(?P<phrase>.{1,80}?)(?:'? for url:? |: (?=['\"]))"
_TIME_OUT_WORD = (
    r"the|a|an|request|response|operation|read(?:ing)?|writ(?:e|ing)|connect(?:ing|ion)?|socket|server|handshake|ssl"
    r"|pool|gateway|context|call|has|was|timed|out|timeout|time-out|deadline|exceeded|expired|reached|error|waiting"
    r"|while|after|for|from|to|of|in|ms|s|seconds?|none|\d{1,6}m?s?"
)
_COMMON_MESSAGES = (
    "connection error",
    "all connection attempts failed",
    "name or service not known",
    "temporary failure in name resolution",
    "server disconnected without sending a response",
    "unhandled errors in a taskgroup",
    "exceptions from trio nursery",
    "division by zero",
    "list index out of range",
)


class Quotable(NamedTuple):
    """The spellings by which quotes of one message are known."""

    anywhere: frozenset[str]
    """Those of its start, if that is long enough to look for in any text."""
    nearby: frozenset[str]
    """Those of a short message and of inner parts, which are looked for only close to the error."""


def quotable(message: str) -> Quotable:
    """Return the spellings of a message to look for. An everyday message has none."""
    return _quotable(message[:SEARCHED_LENGTH])


# Each span that an error passes through reports it three times, and reading it takes about 100 µs.
@functools.lru_cache(maxsize=32)
def _quotable(message: str) -> Quotable:
    message = re.sub(_GROUP_SUFFIX, "", message)
    if is_everyday(message):
        return Quotable(frozenset(), frozenset())
    start = _start_of(message)
    inner = frozenset[str]().union(*map(_spellings, _inner_parts(message)))
    if len(start) < MIN_DISTINCTIVE_LENGTH:
        return Quotable(frozenset(), inner | _spellings(start))
    return Quotable(frozenset(_spellings(start)), inner)


def is_everyday(message: str) -> bool:
    """Return whether this is a message of the operating system, of HTTP or of a time-out, which says nothing more."""
    if len(message) > 2 * _START_LENGTH:
        return False
    phrase = re.sub(_CODE_PREFIX, "", message.strip().lower()).rstrip(".!'")
    if not phrase or phrase in _everyday_phrases():
        return True
    is_time_out = re.search("time|deadline", phrase) is not None
    return is_time_out and all(re.fullmatch(_TIME_OUT_WORD, word) for word in re.findall(r"[^\s().,:=]+", phrase))


@functools.cache
def _everyday_phrases() -> frozenset[str]:
    phrases = [*map(os.strerror, errno.errorcode), *(status.phrase for status in HTTPStatus), *_COMMON_MESSAGES]
    return frozenset(phrase.lower() for phrase in phrases)


def _start_of(message: str) -> str:
    """Return the beginning of a message, by which its quotes are known."""
    message, length = message.lstrip(), _START_LENGTH
    lead = re.match(_EVERYDAY_LEAD, message)
    if lead and is_everyday(lead["phrase"]):
        # Unrelated errors begin with the same words, and differ in what follows them.
        length += lead.end()
    start = message[:length]
    first_line = start.partition("\n")[0].rstrip()
    return first_line if len(first_line) >= MIN_DISTINCTIVE_LENGTH else start.rstrip()


def _inner_parts(message: str) -> list[str]:
    """Return the starts of a message's later lines, and of the sentences in quotation marks in it.

    A provider's own words stand there, and code that has the exception may log them alone.
    """
    quoted = [match[2] for match in re.finditer(_QUOTED, message) if " " in match[2]]
    parts = map(_start_of, [*message.split("\n")[1:], *quoted])
    distinctive = [part for part in parts if len(part) >= MIN_DISTINCTIVE_LENGTH and not is_everyday(part)]
    return distinctive[:_MAX_INNER_PARTS]


def _spellings(text: str) -> set[str]:
    """Return `text` as it stands inside `str`, `repr`, `ascii` or JSON, and inside the JSON of each of those."""
    if text.isascii() and text.isprintable() and not re.search(r"""["'\\]""", text):
        return {text}
    # A single quote is escaped only if the whole message, which this may be the start of, has both kinds.
    escaped = {spell(f'"{text}')[2:-1] for spell in (repr, ascii)}
    with_plain_quotes = {each.replace("\\'", "'") for each in escaped}
    once = {text, *escaped, *with_plain_quotes, *_in_json(text)}
    if text.startswith(("{'", "[{'")):
        # The message is the `str` of an error's body, which may be logged as JSON.
        once.add(re.sub(_QUOTE_MARK, '"', text))
    return once.union(*map(_in_json, once))


def _in_json(text: str) -> set[str]:
    return {json.dumps(text, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)}


def position_of(spelling: str, text: str) -> int | None:
    """Return where `text` first quotes `spelling`."""
    position = text.find(spelling)
    while position >= 0 and not is_quote_at(text, position, spelling):
        position = text.find(spelling, position + 1)
    return position if position >= 0 else None


def is_quote_at(text: str, position: int, spelling: str) -> bool:
    """Return whether a spelling there is a quote. A short one inside a word, as `id` in `video`, is none."""
    if len(spelling) >= MIN_DISTINCTIVE_LENGTH:
        return True
    return not (_is_inside_word(text, position) or _is_inside_word(text, position + len(spelling)))


def _is_inside_word(text: str, position: int) -> bool:
    """Return whether there is a Latin letter or a digit on both sides of this position."""
    pair = text[max(0, position - 1) : position + 1]
    return len(pair) == 2 and pair.isascii() and pair.isalnum()
