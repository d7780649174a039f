"""Under each server, and through its SIGTERM, the receiver gets exactly the records that are counted as emitted."""

import json
import socket
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.collector.servers import Server, free_port, wait_until
from tests.integration.servers.tasks import application
from tests.support.receivers import HttpReceiver

ROOT = Path(__file__).parents[3]
BIN = Path(sys.executable).parent
SERVICE = "tests.integration.servers.service"
RUNS = 24


class Service(Server):
    def __init__(self, directory, command, backend, store, port=None):
        variables = {
            "PYTHONPATH": ROOT,
            "PATH": f"{BIN}:/usr/bin:/bin",
            "HOME": directory,
            "C_FORCE_ROOT": 1,
            "OTEL_EXPORTER_OTLP_ENDPOINT": backend.endpoint,
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
            "OTEL_METRICS_EXPORTER": "none",
            "OTEL_BSP_SCHEDULE_DELAY": 10,
            "OTEL_AGENT_CAPTURE_REDACTOR": "mask",
            "OTEL_AGENT_CAPTURE_STORE_DIRECTORY": directory / "store" if store else "",
        }
        super().__init__(directory, command, variables)
        self.port = port

    def is_ready(self):
        if self.port is None:
            return True
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def end(self):
        """SIGTERM for the main process alone, as a container runtime sends it."""
        self.process.terminate()
        self.process.wait(60)


def check(directory, backend):
    """Returns how many processes had runs."""
    counts = [json.loads(path.read_text()) for path in directory.glob("counts-*.json")]
    ids = [record.id for record in backend.records()]
    assert sum(each["emitted"] for each in counts) == len(ids) == len(set(ids)) == RUNS, counts
    assert [each for each in counts if each["dropped"] or each["problems"] or each["pending"]] == []
    assert sum(record.status == "failed" for record in backend.records()) == RUNS // 3
    assert backend.spans() and b"about order" in backend.raw() and b"canary@" not in backend.raw()
    assert not any(b"about order" in request.body for request in backend.requests if "traces" in request.path)
    # No warning or traceback is ours. The SDK's own threads print some, if they were started before gevent's patch.
    log = (directory / "log").read_text()
    assert "agent_capture" not in log and "Thread(agent-capture" not in log
    return sum(each["emitted"] > 0 for each in counts)


def serve(directory, command, port, store):
    def ask(number):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{port}/{number}", timeout=60) as response:
            return response.read()

    with HttpReceiver() as backend, Service(directory, command, backend, store, port) as service:
        with ThreadPoolExecutor(4) as clients:
            assert list(clients.map(ask, range(RUNS - 1))) == [b"ok"] * (RUNS - 1)
        backend.wait_for(HttpReceiver.spans, 60)
        # This one's record is still queued when the signal comes.
        assert ask(RUNS - 1) == b"ok"
        service.end()
        check(directory, backend)


def gunicorn(port, worker_class):
    options = [f"--bind=127.0.0.1:{port}", "--workers=2", f"--worker-class={worker_class}", "--no-control-socket"]
    return ["gunicorn", *options, f"{SERVICE}:wsgi"]


def test_uvicorn(tmp_path):
    port = free_port()
    serve(tmp_path, ["uvicorn", "--host=127.0.0.1", f"--port={port}", "--lifespan=off", f"{SERVICE}:asgi"], port, False)


@pytest.mark.parametrize("preload", [False, True])
@pytest.mark.parametrize("worker_class", ["sync", "gthread", "gevent"])
def test_gunicorn(worker_class, preload, tmp_path):
    port = free_port()
    serve(tmp_path, gunicorn(port, worker_class) + ["--preload"] * preload, port, store=preload)


def test_gunicorn_with_gevent_under_the_launcher(tmp_path):
    port = free_port()
    serve(tmp_path, ["opentelemetry-instrument", *gunicorn(port, "gevent")], port, store=False)


@pytest.mark.parametrize(
    ("options", "processes"),
    [(["--pool=prefork", "--concurrency=2", "--max-tasks-per-child=6"], 4), (["--pool=gevent", "--concurrency=8"], 1)],
    ids=["prefork with recycling", "gevent"],
)
def test_celery(options, processes, tmp_path):
    (tmp_path / "queue").mkdir()
    producer = application(tmp_path)
    for number in range(RUNS):
        producer.send_task("answer", [number])
    command = ["celery", "--app=tests.integration.servers.celery_worker", "worker", *options]
    command += ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    with HttpReceiver() as backend, Service(tmp_path, command, backend, store=False) as service:
        wait_until(lambda: len(list(tmp_path.glob("done-*"))) == RUNS, "the tasks", timeout=60)
        service.end()
        assert check(tmp_path, backend) >= processes
