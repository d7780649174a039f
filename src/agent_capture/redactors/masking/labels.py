"""What the text around a number says about it."""

import re
from functools import lru_cache
from typing import NamedTuple

from agent_capture.redactors.masking.patterns import matched

_hex_id = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[0-9]{0,31}[a-f])[0-9a-f]{24,}", re.IGNORECASE)

LABELS = {
    "PHONE": r"phone|\bt[eé]l\b|tel[eé]fon|mobil|\bcell\b|\bfax|whatsapp|\bsms\b|msisdn|celular|móvil|\bhandy\b"
    r"|\b(?:call|dial|text|reach|contact)(?=(?: \w{2,4}){0,3}[^\w\0]*$)|\b(?:my|contact) number"
    r"|телефон|\bтел\b|电话|電話|手机|手機|携帯|전화|هاتف",
    "SSN": r"\bssns?\b|social security|\bitin\b|\btax ?(?:payer )?id",
    "CARD": r"card\b|\bcc\b|\bpan\b|\bvisa\b|\bamex\b|karte|\bcarte\b|tarjeta|карт[аыу]|卡号|カード",
    "IBAN": r"\biban",
}
"""Words that say what the next number is."""
# An SSN that became a number has lost its leading zeros.
DIGITS = {"PHONE": range(7, 16), "SSN": range(7, 10), "CARD": range(12, 20)}

_ID_WORDS = (
    r"order|invoice|tracking|ticket|booking|confirmation|reference|ref|receipt|transaction|shipment"
    r"|sku|isbn|upc|ean|gtin|barcode|serial|case|po|part|item|product|model|build|version|price|total|amount|timestamp"
)
_id_label = re.compile(
    rf"""(?<![a-z])(?:{_ID_WORDS})s?(?: ?(?:id|number|no|nr|num|code)s?)?(?: is)?[ \t"'\\:=#.\[]{{0,6}}\0?\Z"""
)
_contact_word = re.compile(r"phone|call|\btel\b|contact|\bssn")
_label = re.compile("|".join(f"(?P<{kind}>{words})" for kind, words in LABELS.items()))
_list_reversed = re.compile(r"""(?:["' ]{0,2}(?:[,;/]|ro|dna)["' ]{0,2}[0-9][0-9()+-]{6,16})*""")
_words_reversed = re.compile(r"[^0-9\0]{0,32}(?:\0[^0-9\0]{0,32})?")
_word_gap = re.compile(r"_|(?<=[a-z])(?=[A-Z])")
_LABEL_REACH = 100


class Label(NamedTuple):
    """What the words before a number say about it."""

    kind: str | None
    is_id: bool
    mentions_contact: bool


def in_hex_id(text: str, start: int, end: int) -> bool:
    return any(m.start() <= start and end <= m.end() for m in _hex_id.finditer(text, max(0, start - 36), end + 36))


def label_before(text: str, start: int) -> Label:
    """From the few words before a number, or before the list that it is in. They may be in the last string, its key."""
    backwards = text[max(0, start - _LABEL_REACH) : start][::-1]
    return _read_label(matched(_words_reversed, backwards, len(matched(_list_reversed, backwards))))


@lru_cache(maxsize=1024)
def _read_label(backwards: str) -> Label:
    words = _word_gap.sub(" ", backwards[::-1]).lower()
    kinds = [None, *(match.lastgroup for match in _label.finditer(words))]
    return Label(kinds[-1], bool(_id_label.search(words)), bool(_contact_word.search(words)))
