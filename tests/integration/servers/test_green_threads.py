"""The library under gevent and eventlet. Each test is a program in a fresh process."""

import os

import pytest

from tests.support.programs import program

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

QUIET = "import warnings; warnings.simplefilter('ignore')\n"
PATCHES = {
    "gevent": "from gevent import monkey; monkey.patch_all()\n",
    "eventlet": "import os; os.environ['EVENTLET_NO_GREENDNS'] = 'yes'; import eventlet; eventlet.monkey_patch()\n",
}


@pytest.mark.parametrize("when", ["first", "after_install", "after_a_run"])
@pytest.mark.parametrize("library", PATCHES)
def test_green_threads_get_every_record_and_keep_their_own_event_loop(library, when, tmp_path):
    patch = {when: PATCHES[library].strip()}
    source = f"""
        import asyncio, threading
        async def rule(event):
            await asyncio.sleep(0)
            return True
        set_providers()
        store = agent_capture.LocalCaptureStore({str(tmp_path)!r})
        processor = agent_capture.install(rule=rule, redactor="mask", store=store)
        {patch.get("after_install", "")}
        runs.run(tracer, "first")
        assert processor.force_flush()
        {patch.get("after_a_run", "")}
        threads = [threading.Thread(target=runs.run, args=(tracer, "green")) for _ in range(20)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        assert processor.force_flush() and processor.stats.problems == {{}}
        assert asyncio.run(asyncio.sleep(0, True))
        runs.run(tracer, "last")
        # Python's own threads complain as they end, if they were started before the patch.
        sys.unraisablehook = lambda unraisable: None
    """
    printed = program(source, first=QUIET + patch.get("first", ""))
    assert printed == ["first:completed", *["green:completed"] * 20, "last:completed"]


def test_gevents_first_hub_is_made_before_any_native_thread():
    source = f"""
        from agent_capture import background
        {PATCHES["gevent"].strip()}
        from gevent._hub_local import get_hub_if_exists
        assert get_hub_if_exists() is None
        background.start_thread("native", lambda: None, native=True)
        assert get_hub_if_exists() is not None
    """
    assert program(source, first=QUIET) == []


def test_under_gevent_a_redactor_holds_up_no_greenlet_and_exporters_are_called_from_one():
    source = """
        import threading
        hub, turns = threading.get_native_id(), []
        def busy(record):
            seen = len(turns)
            while len(turns) < seen + 3:
                pass
            return record
        class OnTheHub(Printing):
            def export(self, batch):
                print(threading.get_native_id() == hub)
        set_providers(); processor = agent_capture.install(redactor=busy, record_exporter=OnTheHub())
        runs.run(tracer)
        while processor.stats.pending:
            turns.append(time.sleep(0.001))
    """
    assert program(source, first=PATCHES["gevent"]) == ["True"]


@pytest.mark.parametrize("library", PATCHES)
def test_green_threads_may_touch_lazy_names_together(library):
    source = """
        import threading
        assert "agent_capture.manual" not in sys.modules
        sys.addaudithook(lambda event, arguments: event == "exec" and time.sleep(0.001))
        def touch(name):
            print(callable(getattr(agent_capture, name)))
        threads = [threading.Thread(target=touch, args=[name]) for name in ("invocation", "tool", "install")]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
    """
    assert program(source, first=QUIET + PATCHES[library]) == ["True"] * 3


@pytest.mark.parametrize("library", PATCHES)
def test_a_childs_inherited_green_threads_do_not_send_the_parents_records(library):
    source = """
        import threading
        parent, sending = os.getpid(), threading.Event()
        class Slow(Printing):
            def export(self, batch):
                sending.set()
                time.sleep(0.2)
                super().export(batch)
        set_providers(); processor = agent_capture.install(record_exporter=Slow())
        runs.run(tracer, "sending"); sending.wait(); runs.run(tracer, "queued")
        child = os.fork()
        if child == 0:
            runs.run(tracer, "child")
            processor.force_flush()
            assert (processor.stats.emitted, processor.stats.held_bytes) == (1, 0)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    """
    printed = program(source, first=QUIET + PATCHES[library])
    assert sorted(printed) == ["child:completed", "queued:completed", "sending:completed"]
