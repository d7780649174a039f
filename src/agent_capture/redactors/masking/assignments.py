"""Secrets under a key in text: `password=...`, `"token": "..."`."""

import re
from collections.abc import Iterator

from agent_capture.redactors.masking.keys import MAYBE_SECRET, KindOf, can_be_secret, looks_like_a_token
from agent_capture.redactors.masking.patterns import matched
from agent_capture.redactors.masking.values import QUOTED, SCHEME, VALUE, span_of
from agent_capture.redactors.masks import Find

_key_reversed = re.compile(r""":[ \t]{0,40}(?:[\]*]{0,2}["'`]?\\{0,7})([\w.-]{2,64}(?: [^\W\d]{1,16}){0,2})""")
_name_before_value = re.compile(r"""(?i:name|key)[\\"']*: ?[\\"']*([\w.-]+)[\\"',\s]+\Z""")
# What may stand between a key's colon and its value, in code, Markdown and YAML.
_lead = re.compile(
    r"(?:[=>]|\*\*(?= ))?[ \t]*(?:[|>]-?(?=\r?\n))?(?:\r?\n[ \t]*(?![ \t]|[\w-]{1,64}:))?"
    r"(?:(?:SecretStr\(|[bu])(?=['\"]))?"
)
_rest_of_line = re.compile(r""".*?(?=[\r\n\0\\]|["'](?!\w|[;,] \w)|\Z)""")
_token_value = re.compile(r"""[ \t>]{0,8}[\\"']{0,8}([\w+/%-]{16,512}={0,2})(?![\w+/%-]|\.\w)""")
_nested_part = re.compile(rf"{QUOTED}|(?P<open>[\[{{])|(?P<close>[\]}}])|(?P<end>\0)|(?P<bare>[^\s\0,:\[\]{{}}\"'\\]+)")
_then_colon = re.compile(r"\s{0,8}:")
_line_start = re.compile(r"(?:\A|[\n\0])[ \t-]*\Z")
_one_word_then_more = re.compile(r" *[^\W\d]+ ")
_holds_spaces = re.compile(r"(?i:cookies?|phrase|mnemonic)$")


def assignments(text: str, kind_of: KindOf) -> Iterator[Find]:
    done = 0
    for key, key_start, position, kind in reversed(list(_keys_backwards(text, kind_of))):
        if position <= done:
            continue
        if kind == MAYBE_SECRET:
            if (value := _token_value.match(text, position)) and looks_like_a_token(value[1]):
                yield (*value.span(1), "SECRET")
                done = value.end()
        elif kind == "SECRET" and not text.startswith(":", position):
            whole_line = bool(_holds_spaces.search(key)) or _fills_its_line(text, key_start, position)
            spans, done = _values_at(text, position, whole_line)
            yield from ((start, end, "SECRET") for start, end in spans if can_be_secret(text[start:end]))


def _keys_backwards(text: str, kind_of: KindOf) -> Iterator[tuple[str, int, int, str]]:
    """Each telling key, where it starts, where its value starts, and its kind."""
    # Read backwards, a key follows its colon, which `re` finds quickly.
    for match in _key_reversed.finditer(text.replace("=", ":")[::-1]):
        key, start = match[1][::-1], len(text) - match.end()
        if key in ("value", "Value") and (name := _name_before_value.search(text, max(0, start - 100), start)):
            key = name[1]
        if kind := kind_of(key):
            yield key, start, len(text) - match.start(), kind


def _values_at(text: str, position: int, whole_line: bool) -> tuple[list[tuple[int, int]], int]:
    """The spans of the value, or of each one inside brackets, and how far the text was read."""
    position += len(matched(_lead, text, position))
    if text.startswith(("[", "{"), position):
        return _nested_values(text, position)
    value = VALUE.match(text, position)
    if value is None:
        return [], position
    start, end = span_of(text, value)
    if whole_line and value.lastgroup == "bare" and can_be_secret(text[start:end]):
        end += len(matched(_rest_of_line, text, end).rstrip())
    return [(start, end)], max(end, value.end())


def _nested_values(text: str, position: int) -> tuple[list[tuple[int, int]], int]:
    spans: list[tuple[int, int]] = []
    depth = 0
    for part in _nested_part.finditer(text, position):
        depth += (part.lastgroup == "open") - (part.lastgroup == "close")
        if part.lastgroup == "end":
            return spans, part.start()
        if depth == 0:
            # Brackets can also open a password.
            if (rest := VALUE.match(text, part.end())) and rest.lastgroup == "bare" and rest[0][0].isalnum():
                return [(position, rest.end())], rest.end()
            return spans, part.end()
        if part.lastgroup not in ("open", "close") and not _then_colon.match(text, part.end()):
            spans.append(span_of(text, part))
    return spans, len(text)


def _fills_its_line(text: str, key_start: int, position: int) -> bool:
    """As in YAML or an HTTP header. In a one-line message, only a passphrase of plain words goes on."""
    start = text[position - 1] == ":" and _line_start.search(text, max(0, key_start - 40), key_start)
    if not start or SCHEME.match(text, position + 1):
        return False
    return start[0].startswith("\n") or bool(_one_word_then_more.match(text, position))
