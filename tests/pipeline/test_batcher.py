import threading
from unittest import mock

import pytest

from agent_capture import background
from agent_capture.background import Signal
from agent_capture.pipeline import batcher as batcher_module
from agent_capture.pipeline.batcher import Batcher
from agent_capture.pipeline.budget import Quota


def batcher(handle, errors=None, limit=100, **options):
    on_error = lambda error, batch: errors.append((type(error), batch))  # noqa: E731
    return Batcher("test", handle, on_error, Quota(limit), linger=60, **{"batch_bytes": 10, **options})


def test_batches_keep_order_and_their_bounds_and_calls_wait_their_turn():
    seen = []
    queue = batcher(seen.append, batch_items=3)
    for item, size in zip("abcdef", [1, 1, 1, 1, 20, 5], strict=True):
        queue.put(item, size)
    queue.call(lambda: seen.append("call"))
    queue.put("g", 1)
    queue.drain_here()
    assert seen == [["a", "b", "c"], ["d"], ["e"], ["f"], "call", ["g"]]
    assert queue.quota.held == 0


def test_an_item_counts_until_it_has_been_handled():
    entered, release = threading.Event(), threading.Event()
    queue = batcher(lambda batch: (entered.set(), release.wait(20)))
    queue.start()
    assert queue.put("a", 80) and entered.wait(20)
    assert not queue.put("b", 80)
    assert queue.put("c", 80, force=True)
    wait = queue.begin_flush()
    assert not wait(0.01)
    release.set()
    assert wait(20) and queue.quota.held == 0
    queue.stop()


def test_an_error_is_reported_with_its_batch_and_the_thread_goes_on():
    def handle(batch):
        raise SystemExit

    errors = []
    queue = batcher(handle, errors, batch_items=1)
    queue.start()
    queue.put("a", 1)
    queue.put("b", 1)
    assert queue.begin_flush()(20)
    assert errors == [(SystemExit, ["a"]), (SystemExit, ["b"])]
    queue.stop()


def test_stop_returns_what_is_left_and_frees_its_bytes():
    queue = batcher(print)
    queue.put("a", 5)
    queue.call(print)
    assert (queue.stop(), queue.quota.held) == (["a"], 0)


def test_it_stops_lingering_once_it_holds_a_quarter_of_its_quota():
    handled = threading.Event()
    queue = batcher(lambda batch: handled.set(), batch_bytes=100)
    queue.start()
    queue.put("a", 24)
    assert not handled.wait(0.05)
    queue.put("b", 1)
    assert handled.wait(20)
    queue.stop()


def test_a_periodic_one_needs_no_waking():
    handled = threading.Event()
    queue = batcher(lambda batch: handled.set(), batch_bytes=100, periodic=True)
    queue.linger = 0.01
    queue.start()
    with mock.patch.object(Signal, "set"):
        queue.put("a", 1)
        assert handled.wait(20)
    queue.stop()


@pytest.mark.parametrize("is_hurried", [False, True])
def test_it_lets_the_application_run_between_batches_unless_it_is_in_a_hurry(is_hurried):
    queue = batcher(lambda batch: None, batch_bytes=100, batch_items=1)
    for item in "abc":
        queue.put(item, 1)
    if is_hurried:
        queue.hurry()
    with mock.patch.object(batcher_module, "_TURN_SECONDS", 0), mock.patch.object(background, "sleep") as sleep:
        queue.drain_here()
    assert sleep.call_count == (0 if is_hurried else 3)
