"""Soak an agent service under gunicorn, through an outage of its Collector, and end it with SIGTERM under load.

With a store, the service is restarted during the outage, and every record must arrive by itself. Without one, the
records that arrive and those that are counted as dropped must add up to the selected runs.
Everything listens on loopback. The Collector is built with Go on first use, unless OTELCOL names one.
"""

import http.client
import itertools
import json
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import Annotated, Any

import psutil
import typer

from benchmarks.harness.command import run_command
from benchmarks.harness.report import Figure, Report
from tests.collector import output
from tests.collector.servers import Collector, Server, free_port, wait_until
from tests.frameworks.environments import python_with

PACKAGES = [
    "fastapi==0.163.2",
    "gunicorn==27.0.1",
    "opentelemetry-instrumentation-logging==0.67b2",
    "pydantic-ai-slim==2.85.0",
    "uvicorn-worker==0.4.0",
]
# Content may be in a record and nowhere else. The address is masked there too.
CANARY, ADDRESS = "CANARY", "yellow.bird@example.com"
CLIENTS, WORKERS = 8, 2
MAX_GROWTH_MB = 5
MAX_RISE_MB = 100


class Service(Server):
    def __init__(self, directory: Path, collector: Collector, with_store: bool) -> None:
        self.port, self.store, self.with_store = free_port(), directory / "store", with_store
        options = [f"--bind=127.0.0.1:{self.port}", f"--workers={WORKERS}", "--preload", "--keep-alive=120"]
        options += ["--worker-class=uvicorn_worker.UvicornWorker", "--no-control-socket", "--timeout=120"]
        variables = {"COLLECTOR": collector.endpoints["http/protobuf"], "STORE": self.store if with_store else ""}
        variables |= {"PYDANTIC_AI_NO_VERSION_CHECK": 1, "PYDANTIC_AI_NO_BANNER": 1}
        gunicorn = python_with("soak", PACKAGES).with_name("gunicorn")
        super().__init__(directory, [gunicorn, *options, "benchmarks.services.shop:app"], variables)

    def is_ready(self) -> bool:
        return self.log().count("Application startup complete") == WORKERS

    def connect(self) -> closing[http.client.HTTPConnection]:
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60))

    def start(self) -> None:
        super().start()
        self.workers = psutil.Process(self.process.pid).children()

    def outbox(self) -> list[Path]:
        return list(self.store.glob("outbox/*/*.jsonl"))

    def megabytes(self) -> list[float]:
        """This raises if a worker has died."""
        return [worker.memory_info().rss / 1e6 for worker in self.workers]

    def counts(self) -> list[dict[str, Any]]:
        """Each worker's stats, once it has nothing left to do. Any worker may take a connection, so this asks often."""
        by_worker: dict[int, dict[str, Any]] = {}

        def ask() -> bool:
            with self.connect() as connection:
                connection.request("GET", "/stats")
                stats = json.load(connection.getresponse())
            by_worker[stats["pid"]] = stats
            return len(by_worker) == WORKERS and not any(each["pending"] for each in by_worker.values())

        wait_until(ask, "the workers to have nothing pending")
        return list(by_worker.values())


class Traffic:
    """Numbered requests. The number is the trace id, so that each record leads back to its request."""

    def __init__(self, service: Service, pause: float) -> None:
        self._service = service
        self._pause = pause
        self._numbers = itertools.count(1)
        self.answered: list[int] = []
        self.wrong: list[str] = []
        self.server_is_ending = False

    def failed(self) -> set[int]:
        return set(filter(_fails, self.answered))

    def run_until(self, done: Callable[[], bool]) -> None:
        over = threading.Event()
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(self._client, over) for _ in range(CLIENTS)]
            try:
                while not done():
                    time.sleep(0.1)
            finally:
                over.set()
        for client in clients:
            client.result()

    def _client(self, over: threading.Event) -> None:
        with self._service.connect() as connection:
            while not over.wait(self._pause):
                try:
                    self._request(connection, next(self._numbers))
                except (OSError, http.client.HTTPException) as error:
                    if self.server_is_ending:
                        return
                    self.wrong.append(repr(error))
                    connection.close()

    def _request(self, connection: http.client.HTTPConnection, number: int) -> None:
        topic = "a refund for" if _fails(number) else "news of"
        question = f"{CANARY}: I am {ADDRESS} and want {topic} order {number}. " + "It has been a while now. " * 20
        path = "/pydantic-ai" if number % 7 < 2 else "/hand-written"
        sampled = int(number % 3 > 0)
        headers = {"content-type": "application/json", "traceparent": f"00-{number:032x}-{1:016x}-0{sampled}"}
        connection.request("POST", path, json.dumps({"message": question}).encode(), headers)
        response = connection.getresponse()
        answer = (response.status, response.read().decode())
        status, text = (500, "ModelError") if _fails(number) else (200, f"You asked: {question}")
        if answer != (status, json.dumps(text)):
            self.wrong.append(f"request {number}: {answer}")
        self.answered.append(number)


def _fails(number: int) -> bool:
    return number % 10 == 0


def _number(invocation_id: str) -> int:
    return int(invocation_id.partition("-")[0], 16)


def stored(service: Service) -> Counter[int]:
    lines = (line for day in service.store.glob("*.jsonl") for line in day.read_bytes().splitlines())
    return Counter(_number(json.loads(line)["invocationId"]) for line in lines)


def collected(collector: Collector) -> Counter[int]:
    """How many records each request has. The Collector is stopped, to write out what it holds."""
    collector.stop()
    return Counter(_number(record.invocation_id) for record in output.records(collector.records_file))


def _surplus(records: Counter[int]) -> int:
    return sum(count - _fails(number) for number, count in records.items())


def lines_with(text: str, *paths: Path) -> int:
    count = 0
    for path in paths:
        with open(path, "rb") as file:
            count += sum(text.encode() in line for line in file)
    return count


class Soak:
    def __init__(self, report: Report, collector: Collector, service: Service, per_second: float) -> None:
        self._report, self._collector, self._service = report, collector, service
        self._traffic = Traffic(service, CLIENTS / per_second)
        self._before_restart = 0
        """How many requests were answered by the workers that have since been replaced."""
        self._rows: list[list[Any]] = []

    def run(self, runs: int, outage_seconds: float, seconds: float) -> None:
        memory = self._load(runs, outage_seconds, time.monotonic() + seconds)
        self._check("runs short of the number asked for", max(0, runs - len(self._traffic.answered)))
        self._check_memory(memory)
        self._terminate(dropped=self._check_counts())
        self._check("requests with an answer that was not planned", len(self._traffic.wrong))
        self._check_canaries()
        self._report.table("Soak", ["check", "found", "at most", ""], self._rows)
        for wrong in self._traffic.wrong[:5]:
            self._report.say(wrong)

    def _check(self, what: str, found: float, limit: float = 0, digits: int = 0) -> None:
        self._rows.append([what, *self._report.judge(Figure(found), limit, digits)])

    def _load(self, runs: int, outage_seconds: float, deadline: float) -> list[tuple[float, list[float]]]:
        """The outage begins after a fifth of the runs. Returns the workers' memory by the share of runs done."""
        traffic, memory, started = self._traffic, [], time.monotonic()

        def run_to(stage: str, done: Callable[[], bool]) -> None:
            def sample() -> bool:
                memory.append((len(traffic.answered), self._service.megabytes()))
                return done() or time.monotonic() > deadline

            traffic.run_until(sample)
            sizes = " and ".join(f"{size:.0f}" for size in memory[-1][1])
            self._report.say(f"{time.monotonic() - started:5.0f} s {len(traffic.answered):7,} runs {sizes} MB  {stage}")

        run_to("warm; the Collector stops", lambda: len(traffic.answered) >= runs / 5)
        self._collector.stop()
        stopped_at = time.monotonic()
        run_to("half of the outage", lambda: time.monotonic() > stopped_at + outage_seconds / 2)
        if self._service.with_store:
            self._service.stop()
            self._check("restarts that left nothing in the outbox, and so prove nothing", not self._service.outbox())
            self._service.start()
            self._before_restart = len(traffic.answered)
            self._report.say("The service was restarted.")
        run_to("the Collector starts", lambda: time.monotonic() > stopped_at + outage_seconds)
        self._collector.start()
        # However fast the machine, most of the runs come after the outage.
        total = max(runs, 2.5 * len(traffic.answered))
        for share in (0.6, 0.8, 1):
            run_to("", lambda share=share: len(traffic.answered) >= total * share)
        return [(count / len(traffic.answered), sizes) for count, sizes in memory]

    def _check_memory(self, memory: list[tuple[float, list[float]]]) -> None:
        def between(worker: int, low: float, high: float) -> list[float]:
            return [sizes[worker] for share, sizes in memory if low <= share <= high]

        growth = max(median(between(w, 0.9, 1)) - median(between(w, 0.5, 0.6)) for w in range(WORKERS))
        self._check("a worker's growth over the second half, MB", growth, MAX_GROWTH_MB, 1)
        rise = max(max(between(worker, 0, 1)) - idle for worker, idle in enumerate(memory[0][1]))
        self._check("a worker's peak above its size when idle, MB", rise, MAX_RISE_MB, 1)

    def _check_counts(self) -> int:
        """Returns how many records the present workers have dropped."""
        counts, answered = self._service.counts(), self._traffic.answered[self._before_restart :]
        runs, failed = len(answered), sum(map(_fails, answered))
        for stats in counts:
            self._report.say(f"stats: {stats}")

        def total(field: str) -> int:
            return sum(stats[field] for stats in counts)

        dropped = sum(sum(stats["dropped"].values()) for stats in counts)
        self._check(f"runs seen, off the {runs:,} requests by", abs(total("runs_seen") - runs))
        self._check("not selected, off the good requests by", abs(total("not_selected") - (runs - failed)))
        self._check(f"emitted and dropped, off the {failed:,} failures by", abs(total("emitted") + dropped - failed))
        self._check("runs still open and bytes still held", total("open_runs") + total("held_bytes"))
        if self._service.with_store:
            self._check("records dropped", dropped)
        return dropped

    def _terminate(self, dropped: int) -> None:
        traffic, service = self._traffic, self._service
        signal_at = len(traffic.answered) + 200

        def signal_under_load() -> bool:
            if len(traffic.answered) >= signal_at or traffic.wrong:
                traffic.server_is_ending = True
                service.stop()
            return traffic.server_is_ending

        traffic.run_until(signal_under_load)
        failed, arrived = traffic.failed(), collected(self._collector)
        missing = len(failed - arrived.keys())
        self._check(f"of {len(failed):,} failures, not at the Collector and not counted", abs(missing - dropped))
        self._check("records at the Collector twice, or of a good run", _surplus(arrived))
        if service.with_store:
            in_store = stored(service)
            self._check("failures not in the store", len(failed - in_store.keys()))
            self._check("records in the store twice, or of a good run", _surplus(in_store))
            self._check("batches left in the outbox", len(service.outbox()))

    def _check_canaries(self) -> None:
        telemetry, records = self._collector.telemetry_file, self._collector.records_file
        self._check("batches of spans or logs with content", lines_with(CANARY, telemetry))
        everything = (telemetry, records, *self._service.store.glob("*.jsonl"))
        self._check("batches and records with the address", lines_with(ADDRESS, *everything))
        expected = [("invoke_agent support", telemetry), ("Exception in ASGI", telemetry), (CANARY, records)]
        self._check("kinds of data that never arrived", sum(not lines_with(*each) for each in expected))


def main(
    runs: Annotated[int, typer.Option(min=1000, help="A tenth of them fail.")] = 50_000,
    seconds: Annotated[int, typer.Option(min=60, help="The load ends after this long, done or not.")] = 1800,
    per_second: Annotated[float, typer.Option(min=1, help="The most requests that the clients make.")] = 10_000,
    outage: Annotated[int, typer.Option(min=1, help="How many seconds the Collector is down.")] = 120,
    store: Annotated[bool, typer.Option(help="Give the service a store, and restart it in the outage.")] = True,
    keep: Annotated[Path | None, typer.Option(help="A new directory in which to leave the files and logs.")] = None,
) -> None:
    report = Report()
    report.say(f"The service has an environment of its own: {', '.join(PACKAGES)}")
    with tempfile.TemporaryDirectory() as temporary:
        directory = keep.resolve() if keep else Path(temporary)
        directory.mkdir(parents=True, exist_ok=not keep)
        with (
            Collector(directory / "collector", "local.yaml") as collector,
            Service(directory / "service", collector, store) as service,
        ):
            Soak(report, collector, service, per_second).run(runs, outage, seconds)
    report.finish()


if __name__ == "__main__":
    run_command(main, __doc__)
