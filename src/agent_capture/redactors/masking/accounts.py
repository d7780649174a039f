"""Cards and IBANs, which have check digits."""

import re
from collections.abc import Iterator
from string import ascii_uppercase

from agent_capture.redactors.masking.labels import in_hex_id, label_before
from agent_capture.redactors.masking.patterns import only_digits
from agent_capture.redactors.masks import Find

# For the text's shape, in which every digit is `0` and every letter `a`.
_iban_start = re.compile(rb"00(?:(?<=aa00)(?<![a0]aa00)|(?<=aa 00)(?<![a0]aa 00))(?=[ -]?[a0]{4}[ -]?[a0]{4})")

_IBAN_COUNTRIES = (
    "AD AE AL AO AT AX AZ BA BE BF BG BH BI BJ BR BY CF CG CH CI CM CR CV CY CZ DE DJ DK DO DZ EE EG ES FI FK FO FR GA "
    "GB GE GI GL GQ GR GT GW HN HR HU IE IL IQ IR IS IT JO KM KW KZ LB LC LI LT LU LV LY MA MC MD ME MG MK ML MN MR MT "
    "MU MZ NE NI NL NO OM PK PL PS PT QA RO RS RU SA SC SD SE SI SK SM SN SO ST SV TD TG TL TN TR UA VA VG XK YE"
)
_iban_group = re.compile(r"[ -]?([A-Za-z0-9]{1,34})(?![A-Za-z0-9])")
_LETTER_VALUES = {ord(letter): str(value) for value, letter in enumerate(ascii_uppercase, 10)}

_card_layout = re.compile(
    r"(?<![0-9])(?=([0-9]{12,19}|[0-9]{4}([ \t./-]{1,3})(?:[0-9]{6}\2[0-9]{4,5}|[0-9]{4}\2[0-9]{4}(?:\2[0-9]{1,4})?))"
    r"(?![0-9])([ -][0-9]{3}(?![0-9]))?)"
)
# The issuers' first digits, each with its lengths.
_issued = re.compile(
    r"4.{12}|3[0689].{12}|(?:3[47]..|1800|2131).{11}|(?:[3-6].|2[2-7]|8[126]|9[78]).{14}|4.{18}"
    r"|(?:5[06-8]|6.|35|22).{15,17}|(?:5018|5020|5038|5[6-8]..|6304|6390|6759|676[1-3]).{8,11}"
)
_DOUBLED = str.maketrans("0123456789", "0246813579")


def ibans(text: str, shape: bytes) -> Iterator[Find]:
    """Each ends at the last group with which its checksum holds."""
    for match in _iban_start.finditer(shape):
        spaced = text[match.start() - 1] == " "
        start = end = match.start() - 2 - spaced
        country = text[start : start + 2]
        # Before a space, `is` and `at` are words.
        if (country if spaced else country.upper()) not in _IBAN_COUNTRIES:
            continue
        compact, valid, with_digits = "", 0, 0
        while (group := _iban_group.match(text, end)) and len(compact := compact + group[1].upper()) <= 34:
            end = group.end()
            if len(compact) >= 15:
                if int((compact[4:] + compact[:4]).translate(_LETTER_VALUES)) % 97 == 1:
                    valid = end
                if not group[1].isalpha():
                    with_digits = end
        if valid and (text[start + 2 : valid].isdigit() or not in_hex_id(text, start, start + 4)):
            yield start, valid, "IBAN"
        elif with_digits and label_before(text, start).kind == "IBAN":
            yield start, with_digits, "IBAN"


def cards(text: str, start: int, end: int, count: int) -> Iterator[Find]:
    """The cards in a run of `count` digits and their separators."""
    if count in (15, 16) and text[start:end].replace(" ", "").isdigit() and _is_card(text, start, end):
        yield start, end, "CARD"
        return
    for match in _card_layout.finditer(text, start, end):
        first, last = match.span(1)
        if match[3] and _is_card(text, first, match.end(3)):
            yield first, match.end(3), "CARD"
        elif _is_card(text, first, last):
            yield first, last, "CARD"


def _is_card(text: str, start: int, end: int) -> bool:
    digits = only_digits(text[start:end])
    if not _issued.fullmatch(digits) or sum(map(int, digits[::-2] + digits[-2::-2].translate(_DOUBLED))) % 10:
        return False
    # Cards this short are rare, and product codes of their length are common.
    return not (in_hex_id(text, start, end) or (len(digits) < 14 and label_before(text, start).is_id))
