"""`serve` as a command. tests/otlp has the gateway's behaviour, and tests/collector real exporters and Collectors."""

import re
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import urllib.request
from pathlib import Path

import grpc
import pytest

from tests.cli.samples import agent, traces
from tests.support.gateway import PROTOBUF, encoded
from tests.support.receivers import HttpReceiver

FORWARD = ("--forward", "http://127.0.0.1:9")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--forward", "collector:4318"], "--forward"),
        ([*FORWARD, "--listen", "4318"], "--listen must be like"),
        ([*FORWARD, "--listen", "192.0.2.1:4318"], "--listen is beyond loopback, so it needs a token"),
        ([*FORWARD, "--grpc-listen", "[2001:db8::1]:4317"], "--grpc-listen is beyond loopback"),
        ([*FORWARD, "--token-file", "empty"], "is empty"),
        ([*FORWARD, "--tls-cert", "empty"], "must be a PEM certificate"),
        ([*FORWARD, "--quiet-seconds", "nan"], "--quiet-seconds must be"),
        ([*FORWARD, "--rule", "faild"], "--rule 'faild'"),
        ([*FORWARD, "--hold", "1h"], "--hold needs"),
        ([*FORWARD, "--store", "empty/below"], "Not a directory"),
    ],
)
def test_a_mistake_stops_the_start(cli, options, cause):
    Path("empty").touch()
    cli("serve", *options).assert_refused(cause)


def test_a_port_that_is_taken(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("serve", *FORWARD, "--listen", f"127.0.0.1:{taken.getsockname()[1]}")
    result.assert_refused("address already in use")


@pytest.mark.skipif(not shutil.which("openssl"), reason="it makes a certificate")
def test_tls_and_a_token_on_both_listeners_and_sigterm_loses_no_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AGENT_CAPTURE_FORWARD_HEADERS", "x-key=theirs")
    Path("token").write_text("\ufeffours\r\n", encoding="utf-8")
    subject = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    make = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert {subject}"
    subprocess.run(make.split(), check=True, capture_output=True)
    options = (
        "--listen 127.0.0.1:0 --grpc-listen 127.0.0.1:0 --token-file token --tls-cert cert --tls-key key --store s"
    )

    with HttpReceiver() as backend:
        command = [sys.executable, "-m", "agent_capture", "serve", "--forward", backend.endpoint, *options.split()]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                https, address = re.search(r"on (\S+), and for gRPC on (\S+):", process.stderr.readline()).groups()
                headers = {"authorization": "Bearer ours", "content-type": PROTOBUF}
                tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile="cert"))
                opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls)
                opener.open(urllib.request.Request(f"{https}/v1/traces", encoded(traces(agent(1))), headers)).close()
                credentials = grpc.ssl_channel_credentials(Path("cert").read_bytes())
                with grpc.secure_channel(address, credentials, [("grpc.enable_http_proxy", 0)]) as channel:
                    export = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
                    export(encoded(traces(agent(1, trace=2))), 60, [("authorization", "Bearer ours")])
            finally:
                process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 0

    [day_file] = Path("s").glob("*.jsonl")
    assert len(backend.records()) == len(day_file.read_text().splitlines()) == 2
    assert {(each.headers["x-key"], each.headers.get("authorization")) for each in backend.requests} == {
        ("theirs", None)
    }
