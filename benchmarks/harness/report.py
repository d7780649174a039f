"""Robust figures from noisy rounds, printed beside their targets."""

import platform
import random
import statistics
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from typing import Any, NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_RESAMPLES = 400


class Figure(NamedTuple):
    value: float
    interval: tuple[float, ...] = ()

    def text(self, digits: int) -> str:
        value, *bounds = (f"{number:,.{digits}f}" for number in (self.value, *self.interval))
        return f"{value} ({' to '.join(bounds)})" if bounds else value


def estimate(rounds: Sequence[Any], formula: Callable[[Any], float]) -> Figure:
    """The median of a formula over the rounds, with its 90% bootstrap interval.

    Differences and ratios are taken within a round, so a drift in the machine's speed cancels out.
    """
    values = [formula(results) for results in rounds]
    if len(values) == 1:
        return Figure(values[0])
    rng = random.Random(0)
    medians = [statistics.median(rng.choices(values, k=len(values))) for _ in range(_RESAMPLES)]
    low, *_, high = statistics.quantiles(medians, n=20)
    return Figure(statistics.median(values), (low, high))


class Report:
    """Prints tables and remembers the targets that were missed."""

    def __init__(self, *packages: str) -> None:
        self._console = Console(width=120, highlight=False, markup=False)
        self._judged = self._missed = 0
        versions = (f"{name} {version(name)}" for name in ("otel-agent-capture", "opentelemetry-sdk", *packages))
        self.say(", ".join((f"Python {platform.python_version()}", *versions)))

    def say(self, text: str) -> None:
        self._console.print(text)

    def table(self, title: str, columns: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for index, column in enumerate(columns):
            table.add_column(column, justify="right" if index else "left")
        for row in rows:
            table.add_row(*row)
        if table.rows:
            self._console.print(f"\n{title}", style="bold")
            self._console.print(table)

    def judge(self, figure: Figure, target: float, digits: int) -> list[str | Text]:
        """The cells for a figure, its upper limit and the verdict."""
        met = figure.value <= target
        self._judged += 1
        self._missed += not met
        return [figure.text(digits), f"{target:,.{digits}f}", Text("met", "green") if met else Text("MISSED", "red")]

    def finish(self) -> None:
        if self._judged:
            self.say(f"\n{self._judged - self._missed} of {self._judged} targets met.")
        raise SystemExit(1 if self._missed else 0)
