"""Real Collectors, gateways and a Kafka broker, as child processes that listen on loopback alone."""

import os
import random
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

from tests.collector.builds import collector_binary, jars
from tests.support.gateway import metrics_at

CONFIGS = Path(__file__).resolve().parents[2] / "collector-config"
TEST_CONFIGS = Path(__file__).resolve().parent / "configs"
ROUTING = (TEST_CONFIGS / "yours.yaml", "snippets/route-records.yaml")
TO_KAFKA = (*ROUTING, "snippets/records-to-kafka.yaml")
FROM_KAFKA = ("kafka-to-clickhouse.yaml", TEST_CONFIGS / "file-for-clickhouse.yaml")
STRIPPING = ("local.yaml", "snippets/strip-payloads.yaml", TEST_CONFIGS / "stripping.yaml")

# Below those that the kernel hands out, so that nothing else gets the port of a server that is down.
_ports = random.sample(range(20_000, 32_000), 1000)


def free_port():
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := _ports.pop())):
            return port


def wait_until(condition, what, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.05)


def clean_environment():
    """Without the variables that could send telemetry anywhere but to our own servers."""
    return {k: v for k, v in os.environ.items() if not k.startswith("OTEL_") and not k.lower().endswith("_proxy")}


class Server:
    """A process that can be stopped and started again. It is ready when its log shows `ready`."""

    ready = ""

    def __init__(self, directory, command, variables=()):
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.command = [str(part) for part in command]
        self.environment = clean_environment() | {name: str(value) for name, value in dict(variables).items()}
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, kind, *_):
        self.kill()
        if kind:
            print(f"--- {self.directory}\n{self.log()[-4000:]}")

    def start(self):
        with open(self.directory / "log", "w") as log:
            self.process = subprocess.Popen(
                self.command, cwd=self.directory, env=self.environment, stdout=log, stderr=log, start_new_session=True
            )
        try:
            wait_until(lambda: self.is_ready() or self.process.poll() is not None, f"{self.directory.name} to start")
        except BaseException:
            self.kill()
            raise
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.directory.name} did not start:\n{self.log()[-4000:]}")

    def is_ready(self):
        return self.ready in self.log()

    def stop(self):
        """End it with SIGTERM, and return its exit code."""
        self.process.terminate()
        return self.process.wait(90)

    def kill(self):
        if self.process and self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def log(self):
        return (self.directory / "log").read_text(errors="replace")


class Collector(Server):
    """Runs `configs`, merged in order. Each address that they take from a variable is a free loopback port."""

    ready = "Everything is ready"

    def __init__(self, directory, *configs, **variables):
        grpc, http = free_port(), free_port()
        self.endpoints = {"grpc": f"http://127.0.0.1:{grpc}", "http/protobuf": f"http://127.0.0.1:{http}"}
        defaults = {
            "OTLP_GRPC_ADDRESS": f"127.0.0.1:{grpc}",
            "OTLP_HTTP_ADDRESS": f"127.0.0.1:{http}",
            "DEBUG_GRPC_PORT": grpc,
            "DEBUG_HTTP_PORT": http,
            "RECORDS_QUEUE_DIRECTORY": Path(directory) / "queue",
        }
        options = [f"--config={CONFIGS / config}" for config in (*configs, TEST_CONFIGS / "no-metrics.yaml")]
        super().__init__(directory, [collector_binary(), *options], defaults | variables)
        self.records_file = self.directory / "collector-output" / "records.jsonl"
        self.telemetry_file = self.directory / "collector-output" / "telemetry.jsonl"

    def post(self, path, body, encoding):
        url, headers = self.endpoints["http/protobuf"] + path, {"content-type": f"application/{encoding}"}
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(urllib.request.Request(url, body, headers)).close()


class Gateway(Server):
    """`agent-capture serve`, for HTTP and gRPC."""

    ready = "Listening on"

    def __init__(self, directory, forward, *options, **variables):
        self.port, self.grpc_port = free_port(), free_port()
        self.endpoints = {
            "grpc": f"http://127.0.0.1:{self.grpc_port}",
            "http/protobuf": f"http://127.0.0.1:{self.port}",
        }
        addresses = ["--listen", f"127.0.0.1:{self.port}", "--grpc-listen", f"127.0.0.1:{self.grpc_port}"]
        command = [sys.executable, "-m", "agent_capture", "serve", *addresses, "--forward", forward, *options]
        super().__init__(directory, command, variables)

    def metrics(self):
        return metrics_at(self.port, self.environment.get("AGENT_CAPTURE_TOKEN", ""))

    def is_idle(self):
        metrics = self.metrics()
        return not metrics["waiting_traces"] and not metrics["runs_pending"]


class Kafka(Server):
    """One broker with the default limits, whose topics have three partitions."""

    ready = "Kafka Server started"

    def __init__(self, directory):
        self.address, controller = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
        java = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", f"{jars('kafka')}/*"]
        super().__init__(directory, [*java, "kafka.Kafka", "server.properties"])
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": "data",
            "num.partitions": 3,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "group.initial.rebalance.delay.ms": 0,
        }
        (self.directory / "server.properties").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
        storage = ["kafka.tools.StorageTool", "format", "--cluster-id=tests", "--config=server.properties"]
        subprocess.run([*java, *storage], cwd=self.directory, check=True, capture_output=True)

    def topic(self, name):
        """The variables that point both tiers at one topic."""
        return {"KAFKA_BROKERS": self.address, "KAFKA_TOPIC": name}
