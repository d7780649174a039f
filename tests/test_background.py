"""Our threads and locks across a fork. gevent and eventlet are tested in tests/integration/servers."""

import os

import pytest

from tests.support.programs import program
from tests.support.receivers import HttpReceiver, receiver

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

QUIET = "import warnings; warnings.simplefilter('ignore')\n"


@pytest.mark.parametrize(("protocol", "own_exporter"), [("http/protobuf", False), ("grpc", False), ("grpc", True)])
def test_a_child_uses_no_connection_of_its_parent_and_nothing_is_imported_on_our_threads(
    protocol, own_exporter, tmp_path
):
    with receiver(protocol) if protocol == "grpc" else HttpReceiver(keep_alive=True) as backend:
        source = f"""
            import threading
            class Watcher:
                def find_spec(name, path=None, target=None):
                    if threading.current_thread() is not threading.main_thread():
                        print(name, flush=True)
            sys.meta_path.insert(0, Watcher)
            os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = {backend.endpoint!r}
            os.environ["OTEL_EXPORTER_OTLP_PROTOCOL"] = {protocol!r}
            trace.set_tracer_provider(TracerProvider())
            store = agent_capture.LocalCaptureStore({str(tmp_path)!r})
            exporter = logs.otlp_exporter_class({protocol!r})() if {own_exporter} else None
            processor = agent_capture.install(redactor="mask", store=store, record_exporter=exporter)
            def run():
                runs.run(tracer, question="Write to ann@example.com")
                assert processor.force_flush()
            run()
            child = os.fork()
            if child == 0:
                run()
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
            run()
        """
        assert program(source, first=QUIET) == []
    parent, child, parent_again = (request.peer for request in backend.requests)
    assert child not in (parent, parent_again)


def test_a_child_finds_our_locks_released():
    source = """
        import threading
        from agent_capture.background import Lock
        lock, held = Lock(), threading.Event()
        def hold():
            with lock:
                held.set()
                time.sleep(60)
        threading.Thread(target=hold, daemon=True).start()
        held.wait()
        if os.fork() == 0:
            with lock:
                print("taken")
            sys.exit()
        os.wait()
    """
    assert program(source, first=QUIET) == ["taken"]
