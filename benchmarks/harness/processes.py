"""One process for each pipeline, and rounds that take them in turn."""

import multiprocessing
import os
import random
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from rich.console import Console
from rich.progress import track

from benchmarks.harness.measure import WrongOutput, settle
from benchmarks.harness.pipeline import Pipeline

Build = Callable[[], Pipeline]
Job = tuple[Any, ...]
"""A function that takes a pipeline first, and its other arguments."""
Rounds = list[dict[Hashable, Any]]

_pipeline: Pipeline


def clean_environment() -> None:
    """Let no setting of the shell change a pipeline, or send its data anywhere."""
    for name in list(os.environ):
        if name.startswith(("OTEL_", "LANGFUSE_", "LOGFIRE_", "OPENINFERENCE_")):
            del os.environ[name]
    # A burst must not overflow the SDK's queues. Their size has no cost.
    os.environ["OTEL_BSP_MAX_QUEUE_SIZE"] = os.environ["OTEL_BLRP_MAX_QUEUE_SIZE"] = "1000000"


class Host:
    """A fresh process that holds one pipeline."""

    def __init__(self, name: str, executor: ProcessPoolExecutor, build: Build) -> None:
        self._name, self._executor = name, executor
        self._built = executor.submit(_build, build)

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self._built.result()
        try:
            return self._executor.submit(_run, function, *arguments).result()
        except WrongOutput as error:
            raise SystemExit(f"Wrong output from {self._name}: {error}") from None


def _build(build: Build) -> None:
    global _pipeline
    _pipeline = build()


def _run(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(_pipeline, *arguments)


@contextmanager
def hosts_for(builds: Mapping[str, Build]) -> Iterator[dict[str, Host]]:
    clean_environment()
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        yield {
            name: Host(name, stack.enter_context(ProcessPoolExecutor(1, spawn)), build)
            for name, build in builds.items()
        }


def interleave(hosts: Mapping[str, Host], jobs: Mapping[Hashable, Job], count: int) -> Rounds:
    """Run every job on every host, once to warm up and then `count` times. Results are keyed by (host, job).

    Only one host works at a time. Those that are compared run back to back in a shuffled order, so that a slow
    spell of the machine falls on all alike.
    """
    rng = random.Random(0)

    def one_round() -> dict[Hashable, Any]:
        return {
            (name, key): hosts[name].run(*job)
            for key, job in jobs.items()
            for name in rng.sample(list(hosts), len(hosts))
        }

    one_round()
    for host in hosts.values():
        host.run(settle)
    return [one_round() for _ in progress(range(count))]


def progress(items: Sequence[Any]) -> Any:
    console = Console(stderr=True)
    return track(
        items, "Measuring", console=console, transient=True, auto_refresh=False, disable=not console.is_terminal
    )
