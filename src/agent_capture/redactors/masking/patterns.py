"""A convenience for patterns that can match the empty string."""

import re


def matched(pattern: re.Pattern[str], text: str, position: int = 0) -> str:
    match = pattern.match(text, position)
    return match[0] if match else ""
