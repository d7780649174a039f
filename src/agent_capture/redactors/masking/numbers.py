"""Runs of digits: cards, IBANs, social security numbers and phone numbers, told from ids, dates and prices.

The searches start in the text's shape: its bytes, with every digit as `0` and every letter as `a`.
"""

import re
from collections.abc import Iterator
from string import ascii_uppercase

from agent_capture.redactors.masking import Find
from agent_capture.redactors.masking.words import DIGIT_COUNTS, label_before

_DIGIT_GROUP = re.compile("[0-9]+")
_SEVEN_DIGITS = re.compile(rb"0(?:[ \t().\-/]{0,3}0){6}[0 \t().\-/]*")

_DAY = "(?:3[01]|[0-2]?[0-9])"
_DATE = rf"(?:(?:19|20)[0-9]{{2}}[-/.]{_DAY}[-/.]{_DAY}|{_DAY}[-/.]{_DAY}[-/.](?:19|20)[0-9]{{2}})(?![0-9])"
_SHORT_DATE = rf"(?<![0-9][-/.]){_DAY}(?:-{_DAY}-|/{_DAY}/|\.{_DAY}\.)[0-9]{{2}}(?![-/.][0-9])"
_ZIP_CODE = "[0-9]{5}-[0-9]{4}(?![0-9])"
_HOURS = r"[0-9]{2}\.?[0-5][05]-[0-2][0-9]\.?[0-5][05](?![0-9.-])"
_GROUP = rf"(?:(?:[ ./-]|[ ][/-][ ]|[ ]?\(|\)[ .-]?)(?!{_DATE}|[0-9]{{1,2}}:[0-9])[0-9]{{1,12}}(?![0-9]))"
# The layouts that need no label, and dates, which are passed over. `trunk` starts with the 0 that is dialled at home.
_NUMBER = re.compile(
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
_ANY_GROUPING = re.compile(rf"\+?\(?[0-9]{{1,19}}(?![0-9]){_GROUP}{{0,8}}")
_NORTH_AMERICAN = re.compile(r"[(+ ]*1")
# How many digits a phone number of each layout has.
_NORTH_AMERICAN_DIGITS = range(11, 12)
_DIGITS_AFTER_PLUS = range(8, 17)
_DIGITS_WITH_00 = range(10, 18)
_TRUNK_DIGITS = range(9, 14)

_DECIMAL = re.compile(r"\+?[0-9]+\.[0-9]+|\+?[0-9]{1,3}(?:[ .][0-9]{3})+[.,][0-9]{2}")
# The usual runs of digits in data, which need no closer look. `.0` may end a card that became a float.
_HARMLESS = re.compile(rf"{_DATE}(?: [0-9]{{2}})?|[0-9]+\.(?!0\Z)[0-9]+")
_INSIDE_ID = re.compile(r"(?<=[A-Za-z#$€£¥])|(?<=[A-Z0-9][-_])|(?<=[0-9][.:])")
_ID_GOES_ON = re.compile(r"(?!x[0-9]|ext)[A-Za-z]|-[A-Za-z0-9]{2}(?<![a-z])|\.[0-9]")
_HEX_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[0-9]{0,31}[a-f])[0-9a-f]{24,}", re.IGNORECASE)

# Most countries write a local number as a few groups of digits. The patterns after it are for what else is so written:
# round numbers, amounts, years and ranges.
_LOCAL_LAYOUT = re.compile(
    r"""(?<![0-9][ ./-])(?<![+])(?:
      (?:[0-9][ ])?\([0-9][0-9 -]{0,4}\)[ -]?[0-9]{1,8}(?:[ -][0-9]{2,5}){0,3}
    | [0-9]{1,5}[ ][0-9]{2,8}(?:[ -][0-9]{2,5}){0,3}
    | [0-9]{2,3}(?:-[0-9]{2,3}){3,4}
    | [2-9][0-9]{2}-[0-9]{4}
    )(?![0-9]|[ ./:-][0-9]|,[0-9]{2}(?![0-9]))""",
    re.VERBOSE,
)
_LOCAL_DIGITS = range(7, 12)
_YEAR = "(?:19|20)[0-9]{2}"
_QUANTITIES = re.compile(
    rf"""  .*00                               # a round number
    | [0-9](?:[ ][0-9]{{3}}){{2}}             # millions
    | [1-9][0-9]{{3,4}}[ ][0-9]{{2,3}}        # a long number, and then a short one
    | \(?{_YEAR}\)?[ ].* | [0-9 ]+[ ]{_YEAR}
    | (?:..?0[ -])+.*0                        # steps of ten
    """,
    re.VERBOSE,
)
_UNIT = re.compile(r" ?(?:[%$€£¥₽]|(?:[A-Z]{3}|[kKMG][Bgm]|k[rč]|Kč|zł|руб|euros?|dollars|bytes|ms|px|units)\b)")
_CURRENCY = re.compile(r"(?:[$€£¥]|(?<![A-Z])(?:USD|EUR|GBP|CHF|SEK|NOK|DKK|PLN|CZK)) \Z")

_IBAN_START = re.compile(rb"00(?:(?<=aa00)(?<![a0]aa00)|(?<=aa 00)(?<![a0]aa 00))(?=[ -]?[a0]{4}[ -]?[a0]{4})")

_IBAN_COUNTRIES = (
    "AD AE AL AO AT AX AZ BA BE BF BG BH BI BJ BR BY CF CG CH CI CM CR CV CY CZ DE DJ DK DO DZ EE EG ES FI FK FO FR GA "
    "GB GE GI GL GQ GR GT GW HN HR HU IE IL IQ IR IS IT JO KM KW KZ LB LC LI LT LU LV LY MA MC MD ME MG MK ML MN MR MT "
    "MU MZ NE NI NL NO OM PK PL PS PT QA RO RS RU SA SC SD SE SI SK SM SN SO ST SV TD TG TL TN TR UA VA VG XK YE"
)
_IBAN_LENGTHS = range(15, 35)
_IBAN_GROUP = re.compile(r"[ -]?([A-Za-z0-9]{1,34})(?![A-Za-z0-9])")
_LETTER_VALUES = {ord(letter): str(value) for value, letter in enumerate(ascii_uppercase, 10)}

_CARD_LAYOUT = re.compile(
    r"(?<![0-9])(?=([0-9]{12,19}|[0-9]{4}([ \t./-]{1,3})(?:[0-9]{6}\2[0-9]{4,5}|[0-9]{4}\2[0-9]{4}(?:\2[0-9]{1,4})?))"
    r"(?![0-9])([ -][0-9]{3}(?![0-9]))?)"
)
# The issuers' first digits, each with its lengths.
_ISSUED = re.compile(
    r"4.{12}|3[0689].{12}|(?:3[47]..|1800|2131).{11}|(?:[3-6].|2[2-7]|8[126]|9[78]).{14}|4.{18}"
    r"|(?:5[06-8]|6.|35|22).{15,17}|(?:5018|5020|5038|5[6-8]..|6304|6390|6759|676[1-3]).{8,11}"
)
_DOUBLED = str.maketrans("0123456789", "0246813579")


def only_digits(text: str) -> str:
    return "".join(_DIGIT_GROUP.findall(text))


def ibans(text: str, shape: bytes) -> Iterator[Find]:
    """Yield IBANs, each up to the last group with which its checksum holds. After the word IBAN, it need not hold."""
    for match in _IBAN_START.finditer(shape):
        is_spaced = text[match.start() - 1] == " "
        start = match.start() - 2 - is_spaced
        country = text[start : start + 2]
        # Before a space only capitals count, as `is` and `at` are words.
        if not is_spaced:
            country = country.upper()
        if country not in _IBAN_COUNTRIES:
            continue
        valid_end, digits_end = _iban_ends(text, start)
        if valid_end and (text[start + 2 : valid_end].isdigit() or not _in_hex_id(text, start, start + 4)):
            yield start, valid_end, "IBAN"
        elif digits_end and label_before(text, start).kind == "IBAN":
            yield start, digits_end, "IBAN"


def _iban_ends(text: str, start: int) -> tuple[int, int]:
    """Return the end of the last group with which the checksum holds, and of the last with a digit. 0 for none."""
    compact, valid_end, digits_end = "", 0, 0
    group = _IBAN_GROUP.match(text, start)
    while group and len(compact) + len(group[1]) < _IBAN_LENGTHS.stop:
        compact += group[1].upper()
        if len(compact) >= _IBAN_LENGTHS.start:
            if int((compact[4:] + compact[:4]).translate(_LETTER_VALUES)) % 97 == 1:
                valid_end = group.end()
            if not group[1].isalpha():
                digits_end = group.end()
        group = _IBAN_GROUP.match(text, group.end())
    return valid_end, digits_end


def numbers(text: str, shape: bytes) -> Iterator[Find]:
    """Yield cards, social security numbers and phone numbers."""
    for run in _SEVEN_DIGITS.finditer(shape):
        start = run.start()
        end = start + len(run[0].rstrip(b" \t().-/"))
        if _HARMLESS.fullmatch(text, start, end):
            continue
        count = run[0].count(b"0")
        # After a plus sign, up to 15 digits are a phone number.
        shortest_card = 16 if text[start - 1 : start] == "+" else 12
        if count >= shortest_card:
            for card in _cards(text, start, end, count):
                yield from _phones_and_ssns(text, start, card[0])
                yield card
                start = max(start, card[1])
        yield from _phones_and_ssns(text, start, end)


def _cards(text: str, start: int, end: int, count: int) -> Iterator[Find]:
    """Yield the cards in a run of `count` digits and their separators."""
    if count in (15, 16) and text[start:end].replace(" ", "").isdigit() and _is_card(text, start, end):
        yield start, end, "CARD"
        return
    for match in _CARD_LAYOUT.finditer(text, start, end):
        first, last = match.span(1)
        if match[3] and _is_card(text, first, match.end(3)):
            yield first, match.end(3), "CARD"
        elif _is_card(text, first, last):
            yield first, last, "CARD"


def _is_card(text: str, start: int, end: int) -> bool:
    """Return whether the digits have an issuer's prefix and length, pass the Luhn check, and are not in an id."""
    digits = only_digits(text[start:end])
    if not _ISSUED.fullmatch(digits):
        return False
    luhn_sum = sum(map(int, digits[::-2] + digits[-2::-2].translate(_DOUBLED)))
    if luhn_sum % 10 or _in_hex_id(text, start, end):
        return False
    # Cards this short are rare, and product codes of their length are common.
    return len(digits) >= 14 or not label_before(text, start).is_id


def _phones_and_ssns(text: str, start: int, end: int) -> Iterator[Find]:
    """Yield the numbers in a run of digits that their layout or their label identifies."""
    # Start at the plus sign or bracket before the first digit.
    position = start
    while position > max(0, start - 3) and text[position - 1] in "+( ":
        position -= 1
    while True:
        # What follows the run tells an hour from a last group.
        match = _NUMBER.search(text, position, end + 2)
        if match is None or match.start() >= end:
            return
        position = match.end()
        if match.lastgroup == "date":
            continue
        found = _by_layout(text, match, end) or _by_label(text, match.start(), end) or _local_phone(text, match.start())
        if found:
            yield found
            position = found[1]


def _by_layout(text: str, match: re.Match[str], run_end: int) -> Find | None:
    """Return the number if its layout alone identifies it, unless it is part of an id or has an id's label."""
    layout = match.lastgroup
    if layout == "other":
        return None
    start, end = match.start(), min(match.end(), run_end)
    if layout == "ssn":
        # Few ids are written this way, so no label excuses it.
        return None if _is_part_of_id(text, start, end) else (start, end, "SSN")
    has_plus = "+" in match[0]
    if layout == "international":
        sizes = _DIGITS_AFTER_PLUS if has_plus else _DIGITS_WITH_00
        american_end = _NORTH_AMERICAN.match(text, start) and _end_within(text, start, end, _NORTH_AMERICAN_DIGITS)
        end = american_end or _end_within(text, start, end, sizes)
    elif layout == "trunk":
        end = _end_within(text, start, end, _TRUNK_DIGITS)
    if end and (has_plus or _stands_alone(text, start, end)):
        return _without_stray_bracket(text, start, end, "PHONE")
    return None


def _by_label(text: str, start: int, run_end: int) -> Find | None:
    """Return a number in any layout that follows a word such as `phone`."""
    kind, is_id, _ = label_before(text, start)
    if kind not in DIGIT_COUNTS or is_id:
        return None
    grouped = _ANY_GROUPING.match(text, start, run_end + 2)
    if grouped is None:
        return None
    end = _end_within(text, start, min(grouped.end(), run_end), DIGIT_COUNTS[kind])
    if not end or _DECIMAL.fullmatch(text, start, end) or _in_hex_id(text, start, end):
        return None
    return _without_stray_bracket(text, start, end, kind)


def _local_phone(text: str, start: int) -> Find | None:
    """Return a few groups of digits with no label as a phone number, unless they are an amount, range or year."""
    if text[start - 1 : start] == "(" and ")" in text[start : start + 6]:
        start -= 1  # The area code is in brackets.
    match = _LOCAL_LAYOUT.match(text, start)
    if match is None or len(only_digits(match[0])) not in _LOCAL_DIGITS:
        return None
    end = match.end()
    if _QUANTITIES.fullmatch(match[0]) or _UNIT.match(text, end) or _CURRENCY.search(text, max(0, start - 4), start):
        return None
    return (start, end, "PHONE") if _stands_alone(text, start, end) else None


def _end_within(text: str, start: int, end: int, sizes: range) -> int:
    """Return the end of the last group of digits at which their count so far is in `sizes`, or 0."""
    count = last = 0
    for group in _DIGIT_GROUP.finditer(text, start, end):
        count += len(group[0])
        if count in sizes:
            last = group.end()
    return last


def _without_stray_bracket(text: str, start: int, end: int, kind: str) -> Find:
    if text[start] == "(" and ")" not in text[start:end]:
        start += 1
    return start, end, kind


def _is_part_of_id(text: str, start: int, end: int) -> bool:
    return bool(_INSIDE_ID.match(text, start) or _ID_GOES_ON.match(text, end) or _in_hex_id(text, start, end))


def _stands_alone(text: str, start: int, end: int) -> bool:
    """Return whether a number is no part of an id, and is not labelled as one."""
    if _is_part_of_id(text, start, end):
        return False
    label = label_before(text, start)
    return label.mentions_contact or not label.is_id


def _in_hex_id(text: str, start: int, end: int) -> bool:
    nearby = _HEX_ID.finditer(text, max(0, start - 36), end + 36)
    return any(match.start() <= start and end <= match.end() for match in nearby)
