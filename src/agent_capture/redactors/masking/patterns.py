"""Small pieces that the searches share."""

import re

DIGIT_GROUP = re.compile("[0-9]+")


def only_digits(text: str) -> str:
    return "".join(DIGIT_GROUP.findall(text))


def matched(pattern: re.Pattern[str], text: str, position: int = 0) -> str:
    match = pattern.match(text, position)
    return match[0] if match else ""
