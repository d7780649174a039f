"""Runs of digits: cards, social security numbers and phone numbers, told from ids, dates and prices."""

import re
from collections.abc import Iterator

from agent_capture.redactors.masking.accounts import cards
from agent_capture.redactors.masking.labels import DIGITS, in_hex_id, label_before
from agent_capture.redactors.masking.patterns import DIGIT_GROUP
from agent_capture.redactors.masks import Find

# For the text's shape, in which every digit is `0`.
_seven_digits = re.compile(rb"0(?:[ \t().\-/]{0,3}0){6}[0 \t().\-/]*")

_DAY = "(?:3[01]|[0-2]?[0-9])"
_DATE = rf"(?:(?:19|20)[0-9]{{2}}[-/.]{_DAY}[-/.]{_DAY}|{_DAY}[-/.]{_DAY}[-/.](?:19|20)[0-9]{{2}})(?![0-9])"
_SHORT_DATE = rf"(?<![0-9][-/.]){_DAY}(?:-{_DAY}-|/{_DAY}/|\.{_DAY}\.)[0-9]{{2}}(?![-/.][0-9])"
_ZIP_CODE = "[0-9]{5}-[0-9]{4}(?![0-9])"
_HOURS = r"[0-9]{2}\.?[0-5][05]-[0-2][0-9]\.?[0-5][05](?![0-9.-])"
_GROUP = rf"(?:(?:[ ./-]|[ ][/-][ ]|[ ]?\(|\)[ .-]?)(?!{_DATE}|[0-9]{{1,2}}:[0-9])[0-9]{{1,12}}(?![0-9]))"
_number = re.compile(
    rf"""(?<![0-9])(?:
      (?P<date>\(?(?:{_DATE}|{_SHORT_DATE}))
    | (?P<ssn>[0-9]{{3}}(?P<gap>[ .-])[0-9]{{2}}(?P=gap)[0-9]{{4}})(?![.-][0-9])
    | (?P<international>
        (?:\(?\+(?!{_DATE})\ ?\(?|\(?00(?=[1-9][0-9]{{0,2}}[ )(.-])(?!.-..-....\b))[1-9][0-9]{{0,14}}{_GROUP}{{0,8}})
    | (?P<national>
          (?:1[ .-]?)?(?:\([0-9]{{3}}\)[ .-]?[0-9]{{3}}[ .-]?|[0-9]{{3}}[ ./-][0-9]{{3}}[ .-])[0-9]{{4}}
        | (?:8[ -]?)?(?:\([0-9]{{3}}\)\ ?|[0-9]{{3}}[ -])[0-9]{{3}}-[0-9]{{2}}-[0-9]{{2}}
        | \([0-9]{{2,3}}\)\ ?[0-9]{{3,5}}[ -][0-9]{{4}}
        | 1[3-9][0-9][ -][0-9]{{4}}[ -][0-9]{{4}}
        | [1-9][0-9]\ [0-9]{{4,5}}-[0-9]{{4}}
        | (?<![0-9]\ )(?:[1-9][0-9]{{1,2}}\ [0-9]{{3}}|[6-9][0-9]{{2}}\ [0-9]{{2}})(?:\ [0-9]{{2}}){{2}}(?!\ [0-9])
        | [6-9][0-9]{{4}}\ [0-9]{{5}})
    | (?P<trunk>(?<!\+)(?!{_ZIP_CODE}|{_HOURS})\(?0[1-9][0-9]{{0,10}}{_GROUP}{{0,5}})
    | (?P<other>[0-9]+)
    )(?![0-9])""",
    re.VERBOSE,
)
_any_grouping = re.compile(rf"\+?\(?[0-9]{{1,19}}(?![0-9]){_GROUP}{{0,8}}")
_north_american = re.compile(r"[(+ ]*1")
_decimal = re.compile(r"\+?[0-9]+\.[0-9]+|\+?[0-9]{1,3}(?:[ .][0-9]{3})+[.,][0-9]{2}")
# The usual runs of digits in data, which need no closer look. `.0` may end a card that became a float.
_harmless = re.compile(rf"{_DATE}(?: [0-9]{{2}})?|[0-9]+\.(?!0\Z)[0-9]+")
_inside_id = re.compile(r"(?<=[A-Za-z#$€£¥])|(?<=[A-Z0-9][-_])|(?<=[0-9][.:])")
_id_goes_on = re.compile(r"(?!x[0-9]|ext)[A-Za-z]|-[A-Za-z0-9]{2}(?<![a-z])|\.[0-9]")


def numbers(text: str, shape: bytes) -> Iterator[Find]:
    for run in _seven_digits.finditer(shape):
        start, end = run.start(), run.start() + len(run[0].rstrip(b" \t().-/"))
        if _harmless.fullmatch(text, start, end):
            continue
        count = run[0].count(b"0")
        if count >= (16 if text[start - 1 : start] == "+" else 12):
            for card in cards(text, start, end, count):
                yield from _others(text, start, card[0])
                yield card
                start = max(start, card[1])
        yield from _others(text, start, end)


def _others(text: str, start: int, end: int) -> Iterator[Find]:
    position = start
    while position > max(0, start - 3) and text[position - 1] in "+( ":
        position -= 1
    # What follows the run tells an hour from a last group.
    while (match := _number.search(text, position, end + 2)) and match.start() < end:
        position = match.end()
        if match.lastgroup != "date" and (found := _judge(text, match, end)):
            yield found
            position = found[1]


def _judge(text: str, match: re.Match[str], run_end: int) -> Find | None:
    start, end, layout = match.start(), min(match.end(), run_end), match.lastgroup
    if layout == "international":
        has_plus = "+" in match[0]
        last = _north_american.match(text, start) and _end_within(text, start, end, range(11, 12))
        last = last or _end_within(text, start, end, range(8, 17) if has_plus else range(10, 18))
        if last and (has_plus or _stands_alone(text, start, last)):
            return _balanced(text, start, last, "PHONE")
    elif layout == "trunk":
        if (last := _end_within(text, start, end, range(9, 13))) and _stands_alone(text, start, last):
            return _balanced(text, start, last, "PHONE")
    elif layout == "ssn":
        # Few ids are written this way, so no label excuses it.
        if not _is_part_of_id(text, start, end):
            return start, end, "SSN"
    elif layout != "other" and _stands_alone(text, start, end):
        return start, end, "PHONE"
    kind, is_id, _ = label_before(text, start)
    if kind in DIGITS and not is_id and (grouped := _any_grouping.match(text, start, run_end + 2)):
        last = _end_within(text, start, min(grouped.end(), run_end), DIGITS[kind])
        if last and not _decimal.fullmatch(text, start, last) and not in_hex_id(text, start, last):
            return _balanced(text, start, last, kind)
    return None


def _end_within(text: str, start: int, end: int, sizes: range) -> int:
    """Where the most groups end that have a fitting number of digits together, or 0."""
    count = last = 0
    for group in DIGIT_GROUP.finditer(text, start, end):
        count += len(group[0])
        if count in sizes:
            last = group.end()
    return last


def _balanced(text: str, start: int, end: int, kind: str) -> Find:
    return start + (text[start] == "(" and ")" not in text[start:end]), end, kind


def _is_part_of_id(text: str, start: int, end: int) -> bool:
    return bool(_inside_id.match(text, start) or _id_goes_on.match(text, end) or in_hex_id(text, start, end))


def _stands_alone(text: str, start: int, end: int) -> bool:
    if _is_part_of_id(text, start, end):
        return False
    label = label_before(text, start)
    return label.mentions_contact or not label.is_id
