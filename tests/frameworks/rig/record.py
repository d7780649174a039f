"""python -m rig.record SETUP FOLDER PIN...: write a set-up's recordings, and its expected.json."""

import json
import re
import sys
from importlib.metadata import version
from pathlib import Path

from opentelemetry import _logs, trace
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

from .recorder import Recorder
from .setups import SETUPS
from .stage import WEB_SCOPE, Stage

PAYLOADS = {"input_text", "input_contains", "output_text", "tool_calls"}
# As a value's start: a time-out's stack trace mentions it too.
_CANCELLATION = re.compile(r'"[\w.]*CancelledError')
LABELS = (
    "Model-labelled. Values come from the scenario's script, the mock model's count of requests and what the "
    "application saw. A key is left out where the telemetry cannot give it."
)


def obtainable(expected, telemetry, setup, scenario):
    """`expected` without what `telemetry` cannot give."""
    lacking = set(setup.lacks.get(scenario, ()))
    lacking |= {key for key in ("user_id", "session_id", "error_type") if (expected.get(key) or "") not in telemetry}
    if expected["status"] == "cancelled" and not _CANCELLATION.search(telemetry):
        lacking.add("status")
    for canary in set(
        re.findall("CANARY(?!ERROR)[A-Z]+", str([expected[key] for key in PAYLOADS - lacking if key in expected]))
    ):
        assert not setup.content or canary in telemetry, f"{scenario} expects {canary}, which was not recorded"
    if not setup.content:
        expected = {**expected, "input_text": "", "output_text": ""}
        expected["tool_calls"] = [{**call, "arguments": None, "result": None} for call in expected["tool_calls"]]
    return {key: value for key, value in expected.items() if key not in lacking}


def main(name, folder, *pins):
    setup, folder = SETUPS[name], Path(folder)
    recorder, resource = Recorder(), Resource({"service.name": "example-service"})
    trace.set_tracer_provider(TracerProvider(resource=resource, shutdown_on_exit=False))
    trace.get_tracer_provider().add_span_processor(recorder)
    _logs.set_logger_provider(LoggerProvider(resource=resource, shutdown_on_exit=False))
    _logs.get_logger_provider().add_log_record_processor(recorder)
    stage, scenarios = Stage(setup), {}
    for scenario in setup.scenarios:
        invocations, files = stage.play(scenario), recorder.take()
        for signal, text in files.items():
            if text:
                (folder / f"{scenario}.{signal}.jsonl").write_text(text, encoding="utf-8")
        own = "".join(line for text in files.values() for line in text.split("\n") if WEB_SCOPE not in line)
        scenarios[scenario] = {"invocations": [obtainable(each, own, setup, scenario) for each in invocations]}
    packages = [re.match(r"[\w-]+", pin)[0] for pin in pins]
    expected = {
        "packages": {package: version(package) for package in packages},
        "scenarios": scenarios,
        "notes": f"{setup.notes} {LABELS}".strip(),
    }
    (folder / "expected.json").write_text(json.dumps(expected, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
