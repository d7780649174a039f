"""The one test of whether a text is a name, which may be exported, or may be something that a user or a model wrote.

How much is let through depends on where the text was found. `is_name` is for a place where anything may stand, such as
a span's name. `is_given_name` is for a place that is meant for what a developer called something.
"""

import re

MAX_NAME_LENGTH = 160
NAME_PATTERN = rf"[0-9]{{0,2}}[A-Za-z_][\w.:/()-]{{0,{MAX_NAME_LENGTH - 3}}}"
"""Like `get_order`, `Agent.run` or `3d-render`. No number, date or e-mail address fits it."""

_MAX_WORDS = 4
_NAME = re.compile(NAME_PATTERN, re.ASCII)
_SEPARATORS = str.maketrans(dict.fromkeys(" -.:/", "_"))


def is_name(text: str) -> bool:
    """Whether `text` is spelt like a name in source code, and so is neither prose nor a URI."""
    return _NAME.fullmatch(text) is not None and "://" not in text


def is_given_name(text: str) -> bool:
    """Whether `text` passes `is_name`, or is a few words in any script, such as `Order Support` or `客服`."""
    if is_name(text):
        return True
    if not 0 < len(text) <= MAX_NAME_LENGTH or text.count(" ") >= _MAX_WORDS or "://" in text:
        return False
    return f"_{text.translate(_SEPARATORS)}".isidentifier()


def as_name(text: str) -> str:
    """Return `text` if it passes `is_name`, or else an empty text."""
    return text if is_name(text) else ""


def as_given_name(text: str) -> str:
    """Return `text` if it passes `is_given_name`, or else an empty text."""
    return text if is_given_name(text) else ""
