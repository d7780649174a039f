"""A scripted OpenAI-compatible model on loopback: chat completions and Responses, streamed or not."""

import itertools
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from .casts import MODEL

INPUT_TOKENS, OUTPUT_TOKENS = 11, 7


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict
    result: Any = None
    error: str | None = None
    listed: bool = True
    """False for what a model asks for as a tool but is none, such as a handoff."""


@dataclass(frozen=True)
class Reply:
    text: str | None = None
    calls: tuple[Call, ...] = ()
    written_calls: tuple[Call, ...] = ()
    """Those that `text` asks for, as code or in a ReAct step."""


@dataclass(frozen=True)
class Refusal:
    status: int
    message: str


@dataclass(frozen=True)
class Silence:
    """The request is never answered."""


class MockModel(ThreadingHTTPServer):
    """Gives the replies of its script in order, and the last one again if it is asked for more."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.base_url = f"http://127.0.0.1:{self.server_port}/v1"
        self.numbers = itertools.count(1)
        self.load(())
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()

    def load(self, script):
        self.script, self.given, self.silent = list(script), [], threading.Event()

    def next_reply(self):
        self.given.append(self.script[min(len(self.given), len(self.script) - 1)])
        return self.given[-1]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = self.server.next_reply()
        if isinstance(reply, Silence):
            self.server.silent.set()
            self.rfile.read()
        elif isinstance(reply, Refusal):
            error = {"message": reply.message, "type": "invalid_request_error", "param": None, "code": None}
            self._send(reply.status, "application/json", json.dumps({"error": error}))
        else:
            api = _response if self.path.endswith("/responses") else _completion
            whole, events = api(reply, next(self.server.numbers))
            if request.get("stream"):
                self._send(200, "text/event-stream", "".join(f"data: {json.dumps(event)}\n\n" for event in events))
            else:
                self._send(200, "application/json", json.dumps(whole))

    def _send(self, status, content_type, body):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        # A retry is then the framework's, and shows in its telemetry.
        self.send_header("X-Should-Retry", "false")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


class _Sink(_Handler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self._send(200, "application/json", "{}")

    do_POST = do_GET


def start_sink():
    """Returns the address of a server that accepts anything, for a vendor's client that must have one."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Sink)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def _halves(text):
    return (text[: len(text) // 2], text[len(text) // 2 :]) if text else ()


def _functions(reply, number):
    for index, call in enumerate(reply.calls):
        yield f"call_{number}_{index}", {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}


def _completion(reply, number):
    calls = [{"id": id, "type": "function", "function": function} for id, function in _functions(reply, number)]
    message = {"role": "assistant", "content": reply.text, **({"tool_calls": calls} if calls else {})}
    finish = "tool_calls" if calls else "stop"
    head = {"id": f"chatcmpl-{number}", "created": 1700000000, "model": MODEL}
    usage = {
        "prompt_tokens": INPUT_TOKENS,
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }

    def chunk(delta, finish_reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return {**head, "object": "chat.completion.chunk", "choices": [choice]}

    choice = {"index": 0, "message": message, "finish_reason": finish}
    return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}, [
        chunk({"role": "assistant", "content": ""}),
        *(chunk({"content": piece}) for piece in _halves(reply.text)),
        *(chunk({"tool_calls": [{**call, "index": index}]}) for index, call in enumerate(calls)),
        chunk({}, finish),
        {**chunk({}), "choices": [], "usage": usage},
    ]


def _response(reply, number):
    items = [{"type": "function_call", "call_id": id, **function} for id, function in _functions(reply, number)]
    if reply.text:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        items.insert(0, {"type": "message", "role": "assistant", "content": [part]})
    items = [{**item, "id": f"item_{number}_{index}", "status": "completed"} for index, item in enumerate(items)]
    usage = {
        "input_tokens": INPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": OUTPUT_TOKENS,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    head = {"id": f"resp_{number}", "object": "response", "created_at": 1700000000, "model": MODEL}
    head |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    whole = {**head, "status": "completed", "output": items, "usage": usage}
    place = {"item_id": items[0]["id"], "output_index": 0, "content_index": 0, "logprobs": []}
    events = [
        {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}},
        *({"type": "response.output_text.delta", "delta": piece, **place} for piece in _halves(reply.text)),
        *({"type": "response.output_item.done", "output_index": at, "item": item} for at, item in enumerate(items)),
        {"type": "response.completed", "response": whole},
    ]
    return whole, [{**event, "sequence_number": at} for at, event in enumerate(events)]
