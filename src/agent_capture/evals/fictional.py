"""Valid, plainly fictional values in place of a redactor's placeholders, so that a case passes input validation."""

import re
from collections.abc import Callable
from ipaddress import IPv6Address
from typing import Any

from agent_capture.core.json_values import json_text, load_json

_PLACEHOLDER = re.compile(r"<([A-Z][A-Z_]{0,63})_([1-9][0-9]{0,8})>")

# The numbers 555-0100 to 555-0199 are kept for fiction in each area code.
_AREA_CODES = ("202", "212", "213", "312", "415", "512", "617", "702", "713", "808")
# Kept for documentation by RFC 5737 and RFC 3849.
_IPV4_NETWORKS = ("192.0.2", "198.51.100", "203.0.113")
_IPV6_NETWORK = IPv6Address("2001:db8::")
# The test numbers that payment providers publish.
_CARDS = (
    "4242424242424242",
    "5555555555554444",
    "4111111111111111",
    "5105105105105100",
    "4012888888881881",
    "378282246310005",
    "6011111111111117",
    "3566002020360505",
)
# The examples of the IBAN registry and of national banking associations.
_IBANS = (
    "DE89370400440532013000",
    "GB29NWBK60161331926819",
    "FR1420041010050500013M02606",
    "NL91ABNA0417164300",
    "ES9121000418450200051332",
    "IT60X0542811101000000123456",
    "BE68539007547034",
    "AT611904300234573201",
)


def fill_placeholders(value: Any) -> Any:
    """Return a text, or any JSON value, with `<EMAIL_1>` as `user1@example.com` and so on.

    Two placeholders never get the same value: one for which no value is left stays, as do those of other kinds.
    """
    # Neither a placeholder nor a value has a character that JSON escapes.
    filled, count = _PLACEHOLDER.subn(_value_for, json_text(value))
    return load_json(filled) if count else value


def _value_for(placeholder: re.Match[str]) -> str:
    """Return a placeholder's fictional value, or the placeholder itself if there is none."""
    kind, number = placeholder.groups()
    try:
        return _VALUES[kind](int(number))
    except LookupError:
        return placeholder[0]


def _phone(number: int) -> str:
    area, line = divmod(number, 100)
    return f"+1{_AREA_CODES[area]}55501{line:02}"


def _ip(number: int) -> str:
    network, host = divmod(number - 1, 254)
    if network < len(_IPV4_NETWORKS):
        return f"{_IPV4_NETWORKS[network]}.{host + 1}"
    return str(_IPV6_NETWORK + number)


_VALUES: dict[str, Callable[[int], str]] = {
    "EMAIL": lambda number: f"user{number}@example.com",
    "PHONE": _phone,
    "IP": _ip,
    "CARD": lambda number: _CARDS[number - 1],
    "IBAN": lambda number: _IBANS[number - 1],
}
