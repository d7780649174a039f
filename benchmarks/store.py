"""The local store: appending, and listing the newest records of a large day."""

import asyncio
import json
import tempfile
import time
import tracemalloc
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

from agent_capture import CaptureRecord, LocalCaptureStore, ToolActivity
from benchmarks.harness.command import run_parts
from benchmarks.harness.measure import expect
from benchmarks.harness.report import Figure, Report, estimate

DAY = 100_000
NOW = datetime.now(timezone.utc)


def record_of(kilobytes: int) -> CaptureRecord:
    text = ("Where is my order? It shipped on Monday. " * 25 * kilobytes)[: kilobytes * 256]
    calls = tuple(ToolActivity("search", {"page": page}, {"text": text}) for page in range(2))
    structure = ("0" * 32, NOW.isoformat(), "support", "1" * 49, ("rule",), "failed")
    return CaptureRecord(*structure, text, text, calls, content="redacted")


def cpu_seconds(work: Callable[[], Awaitable[object]], times: int = 1) -> float:
    async def timed() -> float:
        # The loop's first thread starts here.
        await asyncio.to_thread(int)
        start = time.process_time()
        for _ in range(times):
            await work()
        return (time.process_time() - start) / times

    return asyncio.run(timed())


def append_round(record: CaptureRecord, times: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as directory:
        store, plain = LocalCaptureStore(directory), Path(directory, "plain")

        def open_write_close() -> None:
            with open(plain, "a", encoding="utf-8") as file:
                file.write(json.dumps(record.to_json()) + "\n")

        ours = cpu_seconds(lambda: store.append(record), times)
        theirs = cpu_seconds(lambda: asyncio.to_thread(open_write_close), times)
        expect("records stored", len(asyncio.run(store.list(limit=times + 1))), times)
    return ours, theirs


def append(report: Report, quick: bool) -> None:
    rows = []
    for kilobytes in (2, 70):
        rounds = [append_round(record_of(kilobytes), 300) for _ in range(5 if quick else 21)]
        rows.append([f"{kilobytes} KB", *compared(report, rounds, 1e6, 1 / 2, 2)])
    columns = ["record", "append, µs", "open, write, close in a thread, µs", "share", "target", ""]
    report.table("Appending (CPU time)", columns, rows)


def listing(report: Report, quick: bool) -> None:
    with tempfile.TemporaryDirectory() as directory:
        store, record = LocalCaptureStore(directory), record_of(2)
        peaks, written = [], 0
        for size in (DAY // 10, DAY):
            ids = iter(range(written, size))
            cpu_seconds(lambda ids=ids: store.append(replace(record, id=str(next(ids)))), size - written)
            written = size
            peaks.append(peak_of_a_full_search(store))
        expect("newest id", asyncio.run(store.list(limit=100))[0].id, str(DAY - 1))

        async def parse_all() -> None:
            for path in store.directory.iterdir():
                with path.open("rb") as file:
                    for line in file:
                        json.loads(line)

        rounds = [
            (cpu_seconds(lambda: store.list(limit=100)), cpu_seconds(parse_all)) for _ in range(3 if quick else 9)
        ]
    columns = ["records", "list(limit=100), ms", "parsing the file, ms", "share", "target", ""]
    report.table("Listing (CPU time)", columns, [[f"{DAY:,}", *compared(report, rounds, 1e3, 1 / 50, 4)]])
    report.table(
        "Peak memory of a list(since=...) that reads the whole day",
        [f"{DAY // 10:,} records, KB", f"{DAY:,} records, KB", "ratio", "target", ""],
        [[*(f"{peak / 1024:,.0f}" for peak in peaks), *report.judge(Figure(peaks[1] / peaks[0]), 1.2, 2)]],
    )


def peak_of_a_full_search(store: LocalCaptureStore) -> int:
    tracemalloc.start()
    expect("records from the future", len(asyncio.run(store.list(since=datetime.max))), 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def compared(report: Report, rounds: list[tuple[float, float]], unit: float, target: float, digits: int) -> list:
    ours, theirs = estimate(rounds, lambda pair: pair[0] * unit), estimate(rounds, lambda pair: pair[1] * unit)
    share = estimate(rounds, lambda pair: pair[0] / pair[1])
    return [f"{ours.value:,.1f}", f"{theirs.value:,.1f}", *report.judge(share, target, digits)]


if __name__ == "__main__":
    run_parts({"append": append, "list": listing}, __doc__)
