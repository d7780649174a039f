"""python -m rig.mlflow_tracking [TRUSTED]: MLflow as it comes, with its own provider and a tracking server.

It prints the bodies that the server was sent, by path, as JSON.
"""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import mlflow
from mlflow.entities.trace_location import MlflowExperimentLocation

import agent_capture

from .setups import SETUPS
from .stage import Stage

received = {}


class TrackingServer(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        received[self.path] = received.get(self.path, "") + body.decode(errors="replace")
        reply = "{}"
        if self.path == "/version":
            reply = mlflow.__version__
        elif self.path.endswith("/mlflow/traces"):
            started = json.loads(body)
            started["trace"]["trace_info"]["tags"]["mlflow.artifactLocation"] = "mlflow-artifacts:/1"
            reply = json.dumps(started)
        self.send_response(200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply.encode())

    do_POST = do_PUT = do_GET

    def log_message(self, *arguments):
        pass


def main(*trusted):
    server = ThreadingHTTPServer(("127.0.0.1", 0), TrackingServer)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    os.environ["MLFLOW_TRACKING_URI"] = f"http://127.0.0.1:{server.server_port}"
    agent_capture.install(trusted_processors=trusted)
    mlflow.tracing.set_destination(MlflowExperimentLocation("1"))
    stage = Stage(SETUPS["langgraph-mlflow-modes"])
    for scenario in ("image", "model_error"):
        stage.play(scenario)
    mlflow.flush_trace_async_logging()
    print("\n" + json.dumps(received))


if __name__ == "__main__":
    main(*sys.argv[1:])
