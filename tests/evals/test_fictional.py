"""Fictional values in place of placeholders."""

import ipaddress
import json
import re

import pytest

from agent_capture.evals.fictional import fill_placeholders
from tests.evals.samples import record


def test_the_first_values_and_what_stays():
    assert fill_placeholders("<EMAIL_1> <PHONE_1> <IP_1>") == "user1@example.com +12025550101 192.0.2.1"
    assert (
        fill_placeholders("<SECRET_1> <PERSON_2> <CARD_99> <EMAIL_0> <b>")
        == "<SECRET_1> <PERSON_2> <CARD_99> <EMAIL_0> <b>"
    )


def test_every_field_is_filled():
    call = {"name": "t", "arguments": {"<EMAIL_1>": ["<EMAIL_1>"]}, "result": "<EMAIL_1>"}
    said = {"role": "assistant", "text": "<EMAIL_1>", "toolCalls": [call]}
    conversation = {"instructions": "<EMAIL_1>", "history": [said], "turns": [said], "documents": ["<EMAIL_1>"]}
    masked = record(inputText="<EMAIL_1>", outputText="<EMAIL_1>", toolCalls=[call], conversation=conversation)
    before, after = json.dumps(masked.to_json()), json.dumps(fill_placeholders(masked.to_json()))
    assert after == before.replace("<EMAIL_1>", "user1@example.com")


def passes_luhn(card):
    digits = [int(digit) for digit in reversed(card)]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def passes_mod_97(iban):
    return int("".join(str(int(character, 36)) for character in iban[4:] + iban[:4])) % 97 == 1


@pytest.mark.parametrize(
    ("kind", "count", "is_valid"),
    [
        ("PHONE", 999, re.compile(r"\+1\d{3}55501\d\d").fullmatch),
        ("IP", 999, lambda text: not ipaddress.ip_address(text).is_global),
        ("CARD", 8, passes_luhn),
        ("IBAN", 8, passes_mod_97),
    ],
)
def test_values_are_valid_and_distinct(kind, count, is_valid):
    values = fill_placeholders(" ".join(f"<{kind}_{number}>" for number in range(1, count + 1))).split()
    assert len(set(values)) == count and all(map(is_valid, values))
