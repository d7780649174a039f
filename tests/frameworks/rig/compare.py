"""Compares an event with its expected values."""

import json

from .casts import PIXEL


def differences(expected, event):
    """`{key: (expected, actual)}` for each wrong value. `event` holds its metadata beside its fields."""
    wrong = {}
    for key, value in expected.items():
        match key:
            case "input_contains":
                actual = event["input_text"]
                right = value in actual and PIXEL[:16] not in actual
            case "output_json":
                actual = event["output_text"]
                right = actual.startswith("{") and json.loads(actual) == value
            case "tool_calls":
                actual = event[key]
                # Parallel calls may run on threads, which start in any order.
                right = len(actual) == len(value) and all(any(_same(call, each) for each in actual) for call in value)
            case _:
                actual = event.get(key)
                right = actual == value
        if not right:
            wrong[key] = (value, actual)
    return wrong


def _same(expected, call):
    fields = ("name", "arguments") if expected["error"] else ("name", "arguments", "result")
    return bool(expected["error"]) == call["error"] and all(expected[field] == call[field] for field in fields)
