"""Runs every built-in search over a text. Each starts at a rare character, so that prose is passed over quickly."""

from string import ascii_letters, digits

from agent_capture.redactors.masking import accounts, addresses, assignments, numbers, phrases, tokens
from agent_capture.redactors.masking.keys import KindOf
from agent_capture.redactors.masking.view import view_of
from agent_capture.redactors.masks import Find

_SHAPE = bytes.maketrans((digits + ascii_letters).encode(), b"0" * 10 + b"a" * 52)


def scan(text: str, kind_of: KindOf) -> list[Find]:
    """Finds may overlap. A NUL character ends a string, so that many can be scanned at once."""
    view = view_of(text)
    if view is None:
        return _scan(text, kind_of)
    finds = [(view.original(start), view.original(end), kind) for start, end, kind in _scan(view.text, kind_of)]
    # Decoding can end a secret early, as in `password=a%26b=c`.
    if any(kind == "SECRET" for _, _, kind in finds):
        finds += (*assignments.assignments(text, kind_of), *phrases.phrases(text, kind_of))
    return [*finds, *addresses.url_passwords(text)]


def _scan(text: str, kind_of: KindOf) -> list[Find]:
    # One byte for each character, so positions hold.
    ascii_text = text.encode("ascii", "replace")
    shape = ascii_text.translate(_SHAPE)
    finds: list[Find] = []
    if "@" in text:
        passwords = list(addresses.url_passwords(text)) if ":" in text else []
        finds += passwords
        finds += addresses.emails(text, passwords)
    if b"0" in shape:
        finds += accounts.ibans(text, shape)
        finds += addresses.ipv4_addresses(text, shape)
        finds += numbers.numbers(text, shape)
    if ":" in text or "=" in text:
        finds += addresses.ipv6_addresses(text)
        finds += assignments.assignments(text, kind_of)
    if "PRIVATE KEY" in text:
        finds += tokens.private_keys(text)
    finds += tokens.tokens(text, ascii_text)
    finds += phrases.phrases(text, kind_of)
    return finds
