"""When the gateway closes a run, and what it gives up at the memory limit. The clock is the test's."""

import json
import random

import pytest

from agent_capture.assembly.event import read_event
from agent_capture.guard.guard import Guard
from agent_capture.guard.run_errors import RunErrors
from agent_capture.otlp import formats
from agent_capture.otlp.files import Source
from agent_capture.otlp.gateway.guarding import RequestGuard
from agent_capture.otlp.gateway.waiting import WaitingTraces
from agent_capture.otlp.replay import Replay
from agent_capture.otlp.sorting import SortedTraces
from agent_capture.pipeline.budget import Budget
from agent_capture.pipeline.counters import Counters
from agent_capture.pipeline.decision import Decider
from agent_capture.readers.registry import registered
from agent_capture.settings import resolve_flags
from tests.cli.samples import agent, log, logs, span, tool, traces
from tests.support.gateway import JSON, signal_of
from tests.support.player import RECORDINGS

QUIET, TIMEOUT = 10, 900
SERVER = 2


class Waiting:
    def __init__(self, **flags):
        self.settings = resolve_flags({"redactor": "keep_all", **flags}, {})
        self.budget, self.counters = Budget(self.settings.limits), Counters()
        self.guard = Guard(registered(), RunErrors(), everywhere=True)
        self.records, self.now = [], 0
        self.traces = WaitingTraces(
            self.settings, QUIET, 1 << 20, registered(), self.guard, self.budget, self.counters, self._take
        )

    def send(self, *requests):
        for request in requests:
            self.traces.add(formats.read_json(json.dumps(request).encode(), pytest.fail).items(), self.now)
            assert self.budget.held <= self.budget.limit

    def after(self, seconds):
        """The runs that are closed when this much time has passed, each as its agent and its tools."""
        known = len(self.records)
        self.now += seconds
        while self.traces.close_next(self.now):
            pass
        return [(each.agent_name, *(call.name for call in each.tool_calls)) for each in self.records[known:]]

    @property
    def problems(self):
        return self.counters.snapshot(0, 0).problems

    def _take(self, run):
        event = read_event(run, self.settings.limits, registered())
        self.records.append(Decider().decide(run, event, self.settings).record)
        self.budget.release(run.size)


def test_a_run_is_closed_once_its_trace_is_quiet():
    waiting = Waiting()
    waiting.send(traces(agent(1)))
    assert waiting.after(QUIET - 1) == []
    waiting.send(traces(tool(2, parent=1)))
    assert waiting.after(QUIET - 1) == []
    assert waiting.after(1) == [("support", "find_order")]
    assert (waiting.budget.held, len(waiting.traces), waiting.problems) == (0, 0, {})


def test_a_sub_agent_and_its_logs_wait_for_the_agent_around_them():
    waiting = Waiting()
    answer = {"gen_ai.output.messages": [{"role": "assistant", "content": "Shipped."}]}
    details = log(None, answer, span=4, eventName="gen_ai.client.inference.operation.details")
    waiting.send(traces(agent(2, name="helper", parent=1, end=9), tool(3, parent=2, end=9)), logs(details))
    assert waiting.after(TIMEOUT - 1) == []
    waiting.send(traces(span(4, "chat", {"gen_ai.operation.name": "chat"}, parent=1, start=10), agent(1)))
    assert waiting.after(QUIET) == [("support", "find_order")]
    assert waiting.records[0].output_text == "Shipped."


@pytest.mark.parametrize(
    "requests",
    [
        [traces(agent(2, parent=1, flags=0x300))],
        [traces(agent(3, parent=2), span(2, "POST", {}, parent=1, kind=SERVER))],
        [traces(agent(3, parent=2, start=1), span(1, "POST", {}, kind=SERVER))],
        [traces(agent(3, parent=2)), traces(span(2, "GET", {}, parent=1), service="caller")],
    ],
    ids=["a remote parent", "a server span", "its parent never ended", "a parent in another service"],
)
def test_what_shows_that_nothing_more_is_around_a_run(requests):
    waiting = Waiting()
    waiting.send(*requests)
    assert waiting.after(QUIET) == [("support",)]


def test_a_run_whose_parent_never_comes_is_closed_at_the_time_out():
    waiting = Waiting()
    waiting.send(traces(agent(2, parent=1)))
    assert (waiting.after(QUIET), waiting.after(TIMEOUT - QUIET)) == ([], [("support",)])
    assert (waiting.budget.held, waiting.problems) == (0, {"run_timeout": 1})


def test_one_service_does_not_wait_for_another():
    waiting = Waiting()
    callee = traces(span(3, "POST", {}, parent=2, kind=SERVER), agent(4, name="billing", parent=3), service="billing")
    waiting.send(callee, traces(tool(2, "ask", parent=1)))
    assert waiting.after(QUIET) == [("billing",)]
    waiting.send(traces(agent(1)))
    assert waiting.after(QUIET) == [("support", "ask")]


def test_a_run_that_outlasts_its_request():
    waiting = Waiting()
    waiting.send(traces(span(1, "POST", {}, kind=SERVER, end=5)))
    assert waiting.after(QUIET) == []
    waiting.send(traces(agent(2, parent=1, start=6)))
    assert waiting.after(QUIET) == [("support",)]


def test_retries_and_late_spans_give_no_second_record():
    waiting = Waiting()
    waiting.send(traces(agent(1)))
    assert waiting.after(QUIET) == [("support",)]
    waiting.send(traces(agent(1), agent(2, name="helper", parent=1, start=1), tool(3, parent=2, start=2)))
    assert waiting.after(TIMEOUT) == []
    assert (waiting.budget.held, waiting.problems) == (0, {"late_span": 2})


def test_a_trace_that_is_never_quiet_still_gives_its_runs():
    waiting = Waiting()
    waiting.send(traces(agent(1)))
    for number in range(2, TIMEOUT // 9 + 3):
        waiting.after(9)
        waiting.send(traces(span(number, "poll", {}, parent=1, start=200)))
    assert len(waiting.records) == 1


def test_a_run_that_a_guard_has_emptied_gives_no_record():
    waiting = Waiting()
    waiting.send(
        traces(span(1, "invoke_agent", {"gen_ai.operation.name": "invoke_agent", "agent_capture.guarded": True}))
    )
    assert (waiting.after(QUIET), waiting.budget.held) == ([], 0)


def test_past_the_memory_limit_stalled_runs_give_up_their_content_and_then_the_largest():
    waiting = Waiting(max_memory_bytes="100000")
    waiting.send(traces(tool(2, parent=1, result="x" * 20_000)))
    waiting.after(QUIET)
    waiting.send(traces(agent(1, "y" * 40_000, name="b", trace=2)), traces(agent(1, "y" * 50_000, name="c", trace=3)))
    waiting.send(traces(agent(1, name="a")))
    assert waiting.after(QUIET) == [("b",), ("c",), ("a", "find_order")]
    b, c, a = waiting.records
    assert b.input_text and not c.input_text and not a.tool_calls[0].result and a.truncated and c.truncated
    assert (waiting.budget.held, waiting.problems) == (0, {"content_shed": 2})


def test_a_flood_stays_within_the_limit_and_each_loss_is_counted():
    waiting = Waiting(max_memory_bytes="100000")
    waiting.send(*(traces(agent(1, trace=trace)) for trace in range(1, 301)))
    assert len(waiting.after(QUIET)) + waiting.problems["trace_dropped"] == 300
    assert waiting.budget.held == 0


@pytest.mark.parametrize(
    "setup", sorted(str(each.parent.relative_to(RECORDINGS)) for each in RECORDINGS.rglob("expected.json"))
)
def test_recordings_give_the_records_of_replay_in_any_order_and_no_canary_passes(setup):
    files = sorted((RECORDINGS / setup).glob("*.jsonl"))
    bodies = [line for file in files for line in file.read_bytes().splitlines()]
    waiting = Waiting(bare_calls=True)
    request_guard = RequestGuard(waiting.guard, (), pytest.fail)
    arrivals = []
    for body in bodies:
        guarded = request_guard.apply(signal_of(body[:20].decode()), JSON, body)
        arrivals += [guarded.originals] * 2
        assert b"CANARY" not in guarded.body.replace(b"CANARYUSER", b"")
    for originals in random.Random(0).sample(arrivals, len(arrivals)):
        waiting.traces.add(originals, 0)
    waiting.after(TIMEOUT)
    replayed = Replay(waiting.settings).records(SortedTraces(Source(files)).in_groups())
    assert sorted(waiting.records, key=lambda each: each.id) == sorted(replayed, key=lambda each: each.id)


@pytest.mark.parametrize(("scenario", "order"), json.loads((RECORDINGS / "otlp/arrivals.json").read_text()).items())
def test_spans_and_logs_in_the_order_in_which_they_really_came(scenario, order):
    files = {signal: RECORDINGS / f"otlp/{scenario}.{signal}.jsonl" for signal in ("traces", "logs")}
    lines = {signal: iter(file.read_bytes().splitlines()) for signal, file in files.items()}
    waiting = Waiting()
    request_guard = RequestGuard(waiting.guard, (), pytest.fail)
    for signal in order.split():
        guarded = request_guard.apply(signal, JSON, next(lines[signal]))
        assert b"CANARY" not in guarded.body.replace(b"CANARYUSER", b"")
        waiting.traces.add(guarded.originals, waiting.now)
        waiting.after(1)
    waiting.after(QUIET)
    traces = SortedTraces(Source(list(files.values())))
    assert waiting.records == list(Replay(waiting.settings).records(traces.in_groups())) != []
