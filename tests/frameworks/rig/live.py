"""Plays a set-up's scenarios with capture installed, and prints on its last line what the rule was given, as JSON."""

import argparse
import dataclasses
import json
import time

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter

import agent_capture

from . import backends
from .setups import SETUPS
from .stage import Stage


class Capture:
    """Keeps every run, with its content, and sends the records to a receiver of their own."""

    def __init__(self, url):
        self.events = []
        exporter = OTLPLogExporter(f"{url}/v1/logs")
        self.settings = {"rule": self._keep, "redactor": lambda record: record, "record_exporter": exporter}
        self.processor = agent_capture.install(**self.settings)

    def take(self, count):
        """The events of the `count` runs just played, and how many of them came only by a time-out."""
        assert trace.get_tracer_provider().force_flush(60_000)
        timed_out = max(0, count - len(self.events))
        if timed_out:
            agent_capture.install(**self.settings, limits=agent_capture.Limits(run_timeout_seconds=0.5))
            deadline = time.monotonic() + 15
            while len(self.events) < count and time.monotonic() < deadline:
                time.sleep(0.05)
            agent_capture.install(**self.settings)
        events, self.events = self.events, []
        return {"events": events, "timed_out": timed_out}

    def _keep(self, event):
        fields = {field.name: getattr(event, field.name) for field in dataclasses.fields(event)}
        del fields["conversation"]
        calls = [call.to_json() for call in event.tool_calls]
        self.events.append({**fields.pop("metadata"), **fields, "tool_calls": calls})
        return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("setup")
    parser.add_argument("scenarios", nargs="+")
    parser.add_argument("--backend", default="otlp")
    parser.add_argument("--telemetry-url", required=True)
    parser.add_argument("--records-url", required=True)
    parser.add_argument("--install", choices=["first", "last", "never"], default="last")
    parser.add_argument("--times", type=int, default=1)
    parser.add_argument("--instrument", type=json.loads, default={}, help="more options for the app's `instrument`")
    options = parser.parse_args()

    capture = Capture(options.records_url) if options.install == "first" else None
    getattr(backends, options.backend)(options.telemetry_url)
    setup = SETUPS[options.setup]
    stage = Stage(dataclasses.replace(setup, options=setup.options | options.instrument))
    capture = Capture(options.records_url) if options.install == "last" else capture
    results = {}
    for scenario in options.scenarios:
        expected = [each for _ in range(options.times) for each in stage.play(scenario)]
        results[scenario] = {"expected": expected, **(capture.take(len(expected)) if capture else {})}
    print("\n" + json.dumps(results, default=dataclasses.asdict))


if __name__ == "__main__":
    main()
