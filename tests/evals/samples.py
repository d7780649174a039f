"""Records and case files for the tests of this package."""

import json

from agent_capture import CaptureRecord
from agent_capture.evals.cases import new_case

RECORD_ID = "ab" * 16


def record(**fields):
    base = {
        "id": RECORD_ID,
        "capturedAt": "2027-01-01T00:00:00+00:00",
        "agentName": "support",
        "invocationId": f"{'1' * 32}-{'2' * 16}",
        "status": "failed",
        "errorType": "KeyError",
        "inputText": "Refund order A-1",
        "content": "redacted",
        "signals": [],
    }
    return CaptureRecord.from_json({**base, **fields})


def completed(**fields):
    return record(status="completed", errorType=None, **fields)


def write_case(directory, original=None, **parts):
    """Write the case of `original`, with `parts` in place of its `expected` or `tools`."""
    original = original or record()
    directory.mkdir(exist_ok=True)
    path = directory / f"{original.id}.json"
    path.write_text(json.dumps({**new_case(original), **parts}))
    return path
