"""Where a secret starts and ends in text, once its name was seen."""

import re

_SCHEME = r"(?i:(?:bearer|basic|token|digest|apikey) +)"
# In double or single quotes, in quotes that are escaped themselves, or in other marks. The closing one may be cut off.
QUOTED = (
    r""""(?P<double>(?:[^"\\\0\n]+|\\[^\0])*)"?|'(?P<single>(?:[^'\\\0\n]+|\\[^\0])*)'?"""
    r"""|(?P<escape>\\{1,7}["'])(?P<escaped>(?:[^\\\0\n]+|(?!(?<!\\)(?P=escape))\\)*)(?P=escape)?"""
    r"|[`“‘«](?P<marked>[^`”’»\0\n]*)"
)
# Punctuation is part of a bare value, unless the next field or the end of an enclosing string follows.
_BARE = (
    r"""(?P<bare>(?:[^\s\0&;,"'\\<，。]+|[&;,](?!["'\\]{0,8}[\w.-]{1,64}["'\\]{0,8}[=:])"""
    r"""|["'](?=\w)|\\(?!\\{0,6}["'nr])|<(?!/))+)"""
)
VALUE = re.compile(rf"{QUOTED}|{_SCHEME}?{_BARE}")
SCHEME = re.compile(_SCHEME)


def span_of(text: str, value: re.Match[str]) -> tuple[int, int]:
    start, end = value.span(value.lastgroup or 0)
    if value.lastgroup == "bare":
        return start, start + len(text[start:end].rstrip(".,;)]}"))
    scheme = SCHEME.match(text, start, end)
    return scheme.end() if scheme else start, end
