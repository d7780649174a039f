"""Where a secret starts and ends in text, once its name was seen."""

import re

_SCHEME = r"(?i:(?:bearer|basic|token|digest|apikey) +)"
# These repeat single characters up to an end, as `re` keeps memory for each repeat of a group.
_CUT_OFF = r"(?![^\0\n])"
_AFTER_WHOLE_ESCAPES = r"(?<!\\)(?:\\\\){0,8}"
# In double or single quotes, in quotes that are escaped themselves, or in other marks.
QUOTED = (
    rf'"(?P<double>[^\0\n]*?(?:{_AFTER_WHOLE_ESCAPES}(?=")|{_CUT_OFF}))"?'
    rf"|'(?P<single>[^\0\n]*?(?:{_AFTER_WHOLE_ESCAPES}(?=')|{_CUT_OFF}))'?"
    rf"""|(?P<escape>\\{{1,7}}["'])(?P<escaped>[^\0\n]*?)(?:(?<!\\)(?P=escape)|{_CUT_OFF})"""
    r"|[`“‘«](?P<marked>[^`”’»\0\n]*)"
)
# Punctuation is part of a bare value, unless the next field or the end of an enclosing string follows.
_BARE_END = r"""[\s\0，。]|[&;,]["'\\]{0,8}[\w.-]{1,64}["'\\]{0,8}[=:]|["'](?!\w)|\\{1,7}["'nr]|</|\Z"""
_BARE = rf"(?!{_BARE_END})(?P<bare>.+?)(?={_BARE_END})"
VALUE = re.compile(rf"{QUOTED}|{_SCHEME}?{_BARE}")
SCHEME = re.compile(_SCHEME)


def span_of(text: str, value: re.Match[str]) -> tuple[int, int]:
    start, end = value.span(value.lastgroup or 0)
    if value.lastgroup == "bare":
        return start, start + len(text[start:end].rstrip(".,;)]}"))
    scheme = SCHEME.match(text, start, end)
    return scheme.end() if scheme else start, end
