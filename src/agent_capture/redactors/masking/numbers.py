"""Cards, IBANs, social security numbers and phone numbers, told from ids, dates and prices."""

import re
from collections.abc import Iterator
from string import ascii_uppercase

from agent_capture.redactors.masking.patterns import matched
from agent_capture.redactors.masks import Find

# These two read the text with every digit as `0` and every letter as `a`.
_seven_digits = re.compile(rb"0(?:[ \t().\-/]{0,3}0){6}[0 \t().\-/]*")
_iban_start = re.compile(rb"00(?:(?<=aa00)(?<![a0]aa00)|(?<=aa 00)(?<![a0]aa 00))(?=[ -]?[a0]{4}[ -]?[a0]{4})")

_IBAN_COUNTRIES = (
    "AD AE AL AO AT AX AZ BA BE BF BG BH BI BJ BR BY CF CG CH CI CM CR CV CY CZ DE DJ DK DO DZ EE EG ES FI FK FO FR GA "
    "GB GE GI GL GQ GR GT GW HN HR HU IE IL IQ IR IS IT JO KM KW KZ LB LC LI LT LU LV LY MA MC MD ME MG MK ML MN MR MT "
    "MU MZ NE NI NL NO OM PK PL PS PT QA RO RS RU SA SC SD SE SI SK SM SN SO ST SV TD TG TL TN TR UA VA VG XK YE"
)
_iban_group = re.compile(r"[ -]?([A-Za-z0-9]{1,34})(?![A-Za-z0-9])")
_LETTER_VALUES = {ord(letter): str(value) for value, letter in enumerate(ascii_uppercase, 10)}

_card_layout = re.compile(
    r"(?<![0-9])(?=([0-9]{12,19}|[0-9]{4}([ \t.-]{1,3})(?:[0-9]{6}\2[0-9]{4,5}|[0-9]{4}\2[0-9]{4}(?:\2[0-9]{1,4})?))"
    r"(?![0-9])([ -][0-9]{3}(?![0-9]))?)"
)
_issued = re.compile(
    r"4.{12}|3[0689].{12}|(?:3[47]..|1800|2131).{11}|(?:[3-6].|2[2-7]|8[126]|9[78]).{14}|4.{18}"
    r"|(?:5[06-8]|6.|35|22).{15,17}|(?:5018|5020|5038|5[6-8]..|6304|6390|6759|676[1-3]).{8,11}"
)
_DOUBLED = str.maketrans("0123456789", "0246813579")
_hex_id = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[0-9]{0,31}[a-f])[0-9a-f]{24,}", re.IGNORECASE)

_DAY = "(?:3[01]|[0-2]?[0-9])"
_DATE = rf"(?:(?:19|20)[0-9]{{2}}[-/.]{_DAY}[-/.]{_DAY}|{_DAY}[-/.]{_DAY}[-/.](?:19|20)[0-9]{{2}})(?![0-9])"
_SHORT_DATE = rf"(?<![0-9][-/.]){_DAY}(?:-{_DAY}-|/{_DAY}/|\.{_DAY}\.)[0-9]{{2}}(?![-/.][0-9])"
_ZIP_CODE = "[0-9]{5}-[0-9]{4}(?![0-9])"
_HOURS = r"[0-9]{2}\.?[0-5][05]-[0-2][0-9]\.?[0-5][05](?![0-9.-])"
_GROUP = rf"(?:(?:[ ./-]|[ ][/-][ ]|[ ]?\(|\)[ .-]?)(?!{_DATE}|[0-9]{{1,2}}:[0-9])[0-9]{{1,12}}(?![0-9]))"
_number = re.compile(
    rf"""(?<![0-9])(?:
      (?P<date>{_DATE}|{_SHORT_DATE})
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
_digit_group = re.compile("[0-9]+")
_decimal = re.compile(r"\+?[0-9]+\.[0-9]+|\+?[0-9]{1,3}(?:[ .][0-9]{3})+[.,][0-9]{2}")
_inside_id = re.compile(r"(?<=[A-Za-z#$€£¥])|(?<=[A-Z0-9][-_])|(?<=[0-9][.:])")
_id_goes_on = re.compile(r"(?!x[0-9]|ext)[A-Za-z]|-[A-Za-z0-9]{2}(?<![a-z])|\.[0-9]")

LABELS = {
    "PHONE": r"phone|\bt[eé]l\b|tel[eé]fon|mobil|\bcell\b|\bfax|whatsapp|\bsms\b|msisdn|celular|móvil|\bhandy\b"
    r"|\b(?:call|dial|text|reach|contact)(?=(?: \w{2,4}){0,3}[^\w\0]*$)|\b(?:my|contact) number"
    r"|телефон|\bтел\b|电话|電話|手机|手機|携帯|전화|هاتف",
    "SSN": r"\bssns?\b|social security|\bitin\b|\btax ?(?:payer )?id",
    "CARD": r"card\b|\bcc\b|\bpan\b|\bvisa\b|\bamex\b|karte|\bcarte\b|tarjeta|карт[аыу]|卡号|カード",
    "IBAN": r"\biban",
}
"""Words that say what the next number is."""
DIGITS = {"PHONE": range(7, 16), "SSN": range(9, 10), "CARD": range(12, 20)}

_ID_WORDS = (
    r"order|invoice|tracking|ticket|booking|confirmation|reference|ref|receipt|transaction|shipment|sku|isbn|upc|ean|gtin|barcode"
    r"|serial|case|po|part|item|product|model|build|version|price|total|amount|timestamp"
)
_id_label = re.compile(
    rf"""(?<![a-z])(?:{_ID_WORDS})s?(?: ?(?:id|number|no|nr|num|code)s?)?(?: is)?[ \t"'\\:=#.\[]{{0,6}}\0?\Z"""
)
_person_word = re.compile(r"phone|call|\btel\b|contact|\bssn")
_label = re.compile("|".join(f"(?P<{kind}>{words})" for kind, words in LABELS.items()))
_list_reversed = re.compile(r"""(?:["' ]{0,2}(?:[,;/]|ro|dna)["' ]{0,2}[0-9][0-9()+-]{6,16})*""")
_words_reversed = re.compile(r"[^0-9\0]{0,32}(?:\0[^0-9\0]{0,32})?")
_word_gap = re.compile(r"_|(?<=[a-z])(?=[A-Z])")
_LABEL_REACH = 100


def numbers(text: str, shape: bytes) -> Iterator[Find]:
    for run in _seven_digits.finditer(shape):
        start, end = run.start(), run.start() + len(run[0].rstrip(b" \t().-/"))
        count = run[0].count(b"0")
        if _decimal.fullmatch(text, start, end) and not text.endswith(".0", start, end):
            continue
        if count >= (16 if text[start - 1 : start] == "+" else 12):
            for card in _cards(text, start, end, count):
                yield from _others(text, start, card[0])
                yield card
                start = max(start, card[1])
        yield from _others(text, start, end)


def ibans(text: str, shape: bytes) -> Iterator[Find]:
    for match in _iban_start.finditer(shape):
        start = end = match.start() - (3 if text[match.start() - 1] == " " else 2)
        if text[start : start + 2].upper() not in _IBAN_COUNTRIES:
            continue
        compact, valid, with_digits = "", 0, 0
        while (group := _iban_group.match(text, end)) and len(compact := compact + group[1].upper()) <= 34:
            end = group.end()
            if len(compact) >= 15:
                if int((compact[4:] + compact[:4]).translate(_LETTER_VALUES)) % 97 == 1:
                    valid = end
                if not group[1].isalpha():
                    with_digits = end
        if valid and (text[start + 2 : valid].isdigit() or not _in_hex_id(text, start, start + 4)):
            yield start, valid, "IBAN"
        elif with_digits and _label_before(text, start) == "IBAN":
            yield start, with_digits, "IBAN"


def only_digits(text: str) -> str:
    return "".join(_digit_group.findall(text))


def _cards(text: str, start: int, end: int, count: int) -> Iterator[Find]:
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
    return not (_in_hex_id(text, start, end) or (len(digits) < 14 and _is_labelled_id(text, start)))


def _in_hex_id(text: str, start: int, end: int) -> bool:
    return any(m.start() <= start and end <= m.end() for m in _hex_id.finditer(text, max(0, start - 36), end + 36))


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
    elif layout != "other" and _stands_alone(text, start, end):
        return start, end, "SSN" if layout == "ssn" else "PHONE"
    kind = _label_before(text, start)
    if kind in DIGITS and (grouped := _any_grouping.match(text, start, run_end + 2)):
        last = _end_within(text, start, min(grouped.end(), run_end), DIGITS[kind])
        if last and not (
            _is_labelled_id(text, start) or _decimal.fullmatch(text, start, last) or _in_hex_id(text, start, last)
        ):
            return _balanced(text, start, last, kind)
    return None


def _end_within(text: str, start: int, end: int, sizes: range) -> int:
    """Where the most groups end that have a fitting number of digits together, or 0."""
    count = last = 0
    for group in _digit_group.finditer(text, start, end):
        count += len(group[0])
        if count in sizes:
            last = group.end()
    return last


def _balanced(text: str, start: int, end: int, kind: str) -> Find:
    return start + (text[start] == "(" and ")" not in text[start:end]), end, kind


def _stands_alone(text: str, start: int, end: int) -> bool:
    in_id = _inside_id.match(text, start) or _id_goes_on.match(text, end) or _in_hex_id(text, start, end)
    return not (in_id or (_is_labelled_id(text, start) and not _person_word.search(_words_before(text, start))))


def _is_labelled_id(text: str, start: int) -> bool:
    return bool(_id_label.search(_words_before(text, start)))


def _label_before(text: str, start: int) -> str | None:
    kinds = [match.lastgroup for match in _label.finditer(_words_before(text, start))]
    return kinds[-1] if kinds else None


def _words_before(text: str, start: int) -> str:
    """The few words before a number, or before the list that it is in. They may be in the last string, its key."""
    backwards = text[max(0, start - _LABEL_REACH) : start][::-1]
    words = matched(_words_reversed, backwards, len(matched(_list_reversed, backwards, 0)))
    return _word_gap.sub(" ", words[::-1]).lower()
