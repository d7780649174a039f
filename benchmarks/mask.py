"""The built-in mask: its cost for a record, its speed on long texts, and its growth on awkward ones."""

import base64
import json
import random
import time
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics

from agent_capture import CaptureRecord, ToolActivity
from agent_capture.redactors import Mask, mask
from benchmarks.harness.command import run_parts
from benchmarks.harness.measure import cost_per_run, expect
from benchmarks.harness.pipeline import floor
from benchmarks.harness.report import Figure, Report, estimate
from benchmarks.harness.workload import EMAIL_DOMAIN, Shape, runs_of

LONG = 256 * 1024
RANDOM = random.Random(0)


def seconds(work: Callable[[], object], times: int = 1) -> float:
    start = time.thread_time()
    for _ in range(times):
        work()
    return (time.thread_time() - start) / times


def record_of(shape: Shape) -> CaptureRecord:
    """The record that a run of the common workload gives."""
    run = runs_of(shape)[0]
    question, answer = (json.loads(text)[0]["parts"][0]["content"] for text in (run.input, run.output))
    tools = (step for step in run.children if step.kind == "tool")
    calls = tuple(ToolActivity(step.name, json.loads(step.input), json.loads(step.output)) for step in tools)
    return CaptureRecord("", "", "", "", (), "", question, answer, calls, content="redacted")


def records(report: Report, quick: bool) -> None:
    plain, rows = floor(), []
    for kilobytes, target in ((2, 0.15), (10, None), (32, None)):
        record = record_of(Shape(kilobytes))
        expect("addresses left", json.dumps(mask(record).to_json()).count(EMAIL_DOMAIN), 0)
        rounds = [
            (seconds(lambda record=record: mask(record), 200) * 1e6, cost_per_run(plain, Shape(2), 50).process)
            for _ in range(5 if quick else 25)
        ]
        share = estimate(rounds, lambda pair: pair[0] / pair[1])
        size, cost = len(json.dumps(record.to_json())), estimate(rounds, lambda pair: pair[0])
        verdict = report.judge(share, target, 2) if target else [share.text(2)]
        rows.append([f"{kilobytes} KB", f"{size:,}", f"{cost.value:.0f}", *verdict])
    report.table("One record", ["run", "record, bytes", "µs", "share of the plain SDK's run", "target", ""], rows)


def table_of(rows: int) -> str:
    def row(number: int) -> dict[str, object]:
        day, price = f"2026-03-{RANDOM.randint(10, 28)}T10:15:00Z", RANDOM.randint(1, 99999) / 100
        return {"order": f"ORD-{number:07}", "at": day, "price": price, "email": f"u{number}{EMAIL_DOMAIN}"}

    return json.dumps([row(number) for number in range(rows)])


def speed(report: Report, quick: bool) -> None:
    prose = {
        "legal prose": (Path(__file__).parents[1] / "LICENSE").read_text() * 20,
        "prose, an address in 80 words": record_of(Shape(4096)).input_text,
        "the same in five scripts": record_of(Shape(4096, script="non-ascii")).input_text,
    }
    others = {
        "Python's reference, with code": "".join(topics.values())[:LONG],
        "JSON rows, an address in each": table_of(2500),
        "base64": base64.b64encode(RANDOM.randbytes(LONG)).decode(),
        "hex": RANDOM.randbytes(LONG // 2).hex(),
    }
    rows = []
    for name, text in {**prose, **others}.items():
        rounds = [seconds(lambda text=text: mask.text(text)) for _ in range(5 if quick else 21)]
        cost = estimate(rounds, lambda taken, text=text: taken * 1e9 / len(text.encode()))
        rows.append(
            [name, f"{1000 / cost.value:.0f}", *(report.judge(cost, 20, 1) if name in prose else [cost.text(1)])]
        )
    report.table("Long texts", ["text", "MB/s", "ns a byte", "target", ""], rows)


def growth(report: Report, quick: bool) -> None:
    size = LONG // (16 if quick else 4)
    units = [
        "1",
        "1 ",
        "4111-",
        "1.",
        "a:",
        "a@",
        "a.",
        "\\",
        "\\n",
        "eyJ-",
        "key=",
        'password="',
        "pin:[",
        "basic a",
        "://a:",
        '["a","',
        "street: ",
        "<dob>1</",
        "密码是",
    ]
    texts = {
        "random hex": RANDOM.randbytes(size * 5).hex(),
        "random digits": "".join(RANDOM.choices("0123456789", k=size * 10)),
        "distinct secrets": "".join(f"password=x{number} " for number in range(size)),
        "distinct names": "".join(f"last_name=Mc{number:x} " for number in range(size)),
        **{f"{unit!r} repeated": unit * size * 10 for unit in units},
    }
    cases = [(name, mask, text) for name, text in texts.items()]
    cases.append(("own pattern (a+)+b", Mask(patterns={"A": "(a+)+b"}), "a" * size * 10))
    rows = []
    for name, redactor, text in cases:
        short, long = (
            min(seconds(lambda part=part, redactor=redactor: redactor.text(part)) for _ in range(3))
            for part in (text[:size], text[: size * 10])
        )
        rows.append([name, f"{size * 10 / long / 1e6:.1f}", *report.judge(Figure(long / short), 15, 1)])
    report.table(f"Ten times the text, from {size // 1024} KB", ["text", "MB/s", "times the time", "target", ""], rows)


if __name__ == "__main__":
    run_parts({"records": records, "speed": speed, "growth": growth}, __doc__)
