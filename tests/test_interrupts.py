"""An exception from the application's signal handler reaches the application, wherever it interrupts us."""

import functools
import signal
import sys

import pytest

from agent_capture.interrupts import suppress_faults
from tests.support import runs
from tests.support.pipeline import Pipeline
from tests.support.runs import SECRET


class TimeLimitError(Exception):
    pass


def time_out(*arguments):
    raise TimeLimitError


class Worker:
    def __call__(self, number, frame):
        raise TimeLimitError


@pytest.fixture(autouse=True)
def _restore_handler():
    before = signal.signal(signal.SIGTERM, time_out)
    yield
    signal.signal(signal.SIGTERM, before)


@pytest.mark.parametrize("handler", [time_out, functools.partial(time_out, 1), Worker(), Worker().__call__])
def test_only_a_handlers_exception_gets_through(handler):
    signal.signal(signal.SIGTERM, handler)
    with suppress_faults():
        raise TimeLimitError
    with pytest.raises(TimeLimitError), suppress_faults():
        signal.raise_signal(signal.SIGTERM)


def interrupted_at(call_number, work):
    """Do the work, with a signal at the start of that one of our calls. Return whether it came, and was seen."""
    calls = []

    def on_call(frame, event, argument):
        # Python itself ignores an exception in a generator that is being collected.
        is_generator = frame.f_code.co_flags & 0x20
        if frame.f_globals["__name__"].startswith("agent_capture.") and not is_generator:
            calls.append(None)
            if len(calls) == call_number:
                signal.raise_signal(signal.SIGTERM)

    sys.settrace(on_call)
    try:
        work()
    except TimeLimitError:
        return True, True
    finally:
        sys.settrace(None)
    return len(calls) >= call_number, False


@pytest.mark.parametrize("error", [None, KeyError(SECRET)])
def test_a_time_limit_is_never_swallowed_and_nothing_leaks(error):
    with Pipeline() as pipeline:

        def work():
            with runs.agent(pipeline.tracer()) as span, runs.tool(pipeline.tracer()):
                pipeline.logger().emit(body="working")
                if error:
                    span.record_exception(error)

        work()
        outcomes = [interrupted_at(number, work) for number in range(1, 400)]
        assert (True, False) not in outcomes
        assert outcomes[0] == (True, True) and outcomes[-1] == (False, False)
        pipeline.assert_no_leak(SECRET)


@pytest.mark.parametrize("interrupted", ["fast_path.FastPath.end", "positions.Positions.end"])
def test_a_run_whose_end_is_interrupted_is_closed_all_the_same(interrupted, monkeypatch):
    with Pipeline() as pipeline:
        span = pipeline.tracer().start_span("invoke_agent helper", attributes=runs.agent_attributes())
        span.add_event("thinking")
        monkeypatch.setattr(f"agent_capture.sdk.{interrupted}", lambda *_: signal.raise_signal(signal.SIGTERM))
        with pytest.raises(TimeLimitError):
            span.end()
        assert (len(pipeline.records()), pipeline.stats().open_runs) == (1, 0)
