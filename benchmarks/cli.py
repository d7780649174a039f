"""Speed and peak memory of the `agent-capture` command, on a small and a large store.

Speed is CPU time, as a ratio to a Python process that only parses the same file with `json.loads`. Memory is flat if
it grows by no more than the ids that are held to find duplicates.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from benchmarks.harness.command import Quick, run_command
from benchmarks.harness.processes import clean_environment
from benchmarks.harness.report import Figure, Report

BYTES_PER_ID = 200
ALLOWANCE_MB = 8
_PARSE = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"
_PROSE = """where is my order it was due on Tuesday please check the café's address and "refund" it\n"""
# A child starts with its parent's peak memory, so a small process stands in between.
_MEASURE = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""
ON_RECORDS = {
    "list": ["list"],
    "list --json": ["list", "--json"],
    "list --limit 50": ["list", "--limit", "50"],
    "stats": ["stats"],
    "issues": ["issues"],
    "export pydantic-evals": ["export", "--format", "pydantic-evals"],
    "export adk --expected": ["export", "--format", "adk", "--expected"],
}
ON_TRACES = {
    "replay": ["replay", "--json"],
    "replay --redactor mask": ["replay", "--json", "--redactor", "mask"],
    "audit": ["audit"],
}


class Usage(NamedTuple):
    seconds: float
    megabytes: float


def main(
    megabytes: Annotated[int, typer.Option(help="The large store. The traces are a tenth of it.")] = 1000,
    quick: Quick = False,
) -> None:
    clean_environment()
    megabytes = 100 if quick else megabytes
    report = Report("msgspec")
    with tempfile.TemporaryDirectory() as directory:
        folder = Path(directory)
        _start_up(report, folder)
        _compare(report, folder, "records", _records(), megabytes, ON_RECORDS)
        _compare(report, folder, "spans", _spans(), megabytes / 10, ON_TRACES)
    report.finish()


def _start_up(report: Report, folder: Path) -> None:
    path = folder / "few.jsonl"
    _write(path, _records(), 0.1)
    commands = {"python alone": ["-c", ""], "import opentelemetry.sdk.trace": ["-c", "import opentelemetry.sdk.trace"]}
    commands |= {name: ["-m", "agent_capture", *words, path] for name, words in ON_RECORDS.items()}
    rows = [(name, f"{min(_run(*words).seconds for _ in range(3)) * 1000:.0f}") for name, words in commands.items()]
    report.table("Start to finish on 100 KB", ("command", "CPU ms"), rows)


def _compare(
    report: Report, folder: Path, what: str, values: Iterator[dict], megabytes: float, commands: dict[str, list[str]]
) -> None:
    small, large = folder / "small.jsonl", folder / "large.jsonl"
    _write(small, values, megabytes / 4)
    count = _write(large, values, megabytes)
    allowed = ALLOWANCE_MB + (count * 0.75 * BYTES_PER_ID / 1e6 if what == "records" else 0)
    parsing = _run("-c", _PARSE, large).seconds
    rows = []
    for name, words in commands.items():
        on_small, on_large = (_run("-m", "agent_capture", *words, path) for path in (small, large))
        speed = (f"{megabytes / on_large.seconds:,.0f}", f"{on_large.seconds / parsing:.2f}")
        growth = Figure(on_large.megabytes - on_small.megabytes)
        rows.append((name, *speed, f"{on_large.megabytes:.0f}", *report.judge(growth, allowed, 0)))
    columns = ("command", "MB/s", "to json.loads", "peak MB", "growth from a quarter", "at most", "")
    report.table(f"{megabytes:,.0f} MB, {count:,} {what}", columns, rows)


def _run(*arguments: object) -> Usage:
    command = [sys.executable, "-c", _MEASURE, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "PYTHONDONTWRITEBYTECODE": ""})
    code, seconds, peak = map(float, done.stdout.split())
    if code != ("audit" in arguments):
        raise SystemExit(f"{arguments} exited with {code:.0f}: {done.stderr}")
    return Usage(seconds, peak / (1e6 if sys.platform == "darwin" else 1e3))


def _write(path: Path, values: Iterator[dict], megabytes: float) -> int:
    count = 0
    with path.open("wb") as file:
        while file.tell() < megabytes * 1e6:
            file.write(json.dumps(next(values), ensure_ascii=False).encode() + b"\n")
            count += 1
    return count


def _texts(rng: random.Random) -> list[str]:
    return [" ".join(rng.choices(_PROSE.split(" "), k=int(rng.lognormvariate(4, 1)) + 1)) for _ in range(1000)]


def _records() -> Iterator[dict]:
    rng = random.Random(0)
    texts = _texts(rng)
    while True:
        failed = rng.random() < 0.3
        calls = [
            {
                "name": f"tool_{rng.randrange(12)}",
                "arguments": {"order_id": rng.randrange(10**6), "tags": ["a", "b"]},
                "result": {"state": "shipped", "note": rng.choice(texts)},
                "error": rng.random() < 0.1,
            }
            for _ in range(rng.randrange(5))
        ]
        yield {
            "schemaVersion": 1,
            "id": f"{rng.getrandbits(128):032x}",
            "capturedAt": f"2027-01-{rng.randrange(1, 29):02}T12:00:00.{rng.randrange(10**6):06}+00:00",
            "agentName": f"agent_{rng.randrange(5)}",
            "invocationId": f"{rng.getrandbits(128):032x}-{rng.getrandbits(64):016x}",
            "reasons": ["rule"],
            "status": "failed" if failed else "completed",
            "errorType": rng.choice(["KeyError", "TimeoutError"]) if failed else None,
            "inputText": rng.choice(texts),
            "outputText": "" if failed else rng.choice(texts),
            "toolCalls": calls,
            "content": "redacted",
        }


def _spans() -> Iterator[dict]:
    """Runs of two model calls and a tool call, one span to a line."""
    rng = random.Random(0)
    texts = _texts(rng)

    def message(role: str) -> str:
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": rng.choice(texts)}]}])

    for run in range(1, sys.maxsize):
        trace = f"{rng.getrandbits(128):032x}"
        chat = {"gen_ai.input.messages": message("user"), "gen_ai.output.messages": message("assistant")}
        tool = {"gen_ai.tool.name": "find_order", "gen_ai.tool.call.result": rng.choice(texts)}
        agent = {"gen_ai.agent.name": "support", **chat}
        steps = [(2, "chat", chat), (3, "execute_tool", tool), (4, "chat", chat), (1, "invoke_agent", agent)]
        for number, operation, attributes in steps:
            start = 1_800_000_000 * 10**9 + run * 10**9 + number * 10**6
            attributes = {"gen_ai.operation.name": operation, **attributes}
            span = {
                "traceId": trace,
                "spanId": f"{run * 8 + number:016x}",
                "parentSpanId": f"{run * 8 + 1:016x}" if number > 1 else "",
                "name": operation,
                "startTimeUnixNano": str(start),
                "endTimeUnixNano": str(start + (10**5 if number > 1 else 10**8)),
                "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
            }
            yield {"resourceSpans": [{"scopeSpans": [{"scope": {"name": "shop"}, "spans": [span]}]}]}


if __name__ == "__main__":
    run_command(main, __doc__)
