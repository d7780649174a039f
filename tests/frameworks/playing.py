"""Plays scenarios in a framework's own process, which exports to receivers on loopback."""

import json
import re
from typing import NamedTuple

from tests.frameworks.launch import launch
from tests.frameworks.record import RECORDINGS
from tests.frameworks.rig.casts import PIXEL
from tests.frameworks.rig.setups import SETUPS
from tests.support.receivers import HttpReceiver

# The application chose to set `user.id`, so it stays there. This is that attribute in protobuf.
_USER_ID = b"\n\x07user.id\x12\x11\n\x0fuser-CANARYUSER"


class Played(NamedTuple):
    scenarios: dict
    """By name: `expected`, `events` and `timed_out`."""
    telemetry: HttpReceiver
    records: list


def play(name, scenarios, *options, environment=None, variables=None):
    setup = SETUPS[name]
    with HttpReceiver() as telemetry, HttpReceiver() as records:
        urls = ("--telemetry-url", telemetry.endpoint, "--records-url", records.endpoint)
        command = ("-m", "rig.live", name, *scenarios, *urls, *options)
        output = launch(environment or setup.environment, *command, variables=setup.variables | (variables or {}))
    return Played(json.loads(output.splitlines()[-1]), telemetry, records.records())


def recorded_expectations(name, scenario):
    """They leave out what the set-up's telemetry cannot give."""
    expected = json.loads((RECORDINGS / name / "expected.json").read_text(encoding="utf-8"))
    return expected["scenarios"][scenario]["invocations"]


def leaks(receiver):
    """Each payload in the bytes that `receiver` got, with the bytes before it, which name the attribute."""
    wire = receiver.raw().replace(_USER_ID, b"")
    assert wire, "nothing was exported"
    found = re.finditer(b"CANARY[A-Z]*|" + PIXEL[:16].encode(), wire)
    return [wire[max(0, match.start() - 160) : match.end()] for match in found]
