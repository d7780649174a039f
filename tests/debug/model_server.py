"""A loopback model that speaks the providers' wire formats, and remembers what it received and sent.

It answers "echo: <the newest user text>", after one call of the first tool if any is offered. Words in that text
steer it: `[500]` fails once, `[400]` always, `[hang]` stalls, `[break]` cuts a stream, `[oops]` streams an error,
and `[burst]` sends a whole stream in one write.
"""

import base64
import json
import struct
import threading
import uuid
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

THOUGHT = "Let me think, naïvely."
USAGE = {"input_tokens": 11, "output_tokens": 7}


class Served(NamedTuple):
    prompt: str
    request: Any
    response: Any
    """A stream's is the list of its events."""


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def chat(request, answer, id):
    head = {"id": id, "created": 1, "model": request["model"]}
    usage = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
    message = {"role": "assistant", "content": answer, "reasoning_content": THOUGHT}
    deltas = [{"reasoning_content": piece} for piece in halves(THOUGHT)] + [{"content": x} for x in halves(answer)]
    finish = "stop"
    if request.get("tools") and request["messages"][-1]["role"] != "tool":
        function = {"name": request["tools"][0]["function"]["name"], "arguments": '{"order_id": "A1"}'}
        call = {"id": f"call_{id}", "type": "function", "function": function}
        message, finish = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
        deltas = [{"tool_calls": [{"index": 0, **call}]}]
    choice = {"index": 0, "message": message, "finish_reason": finish}
    chunk = {**head, "object": "chat.completion.chunk"}
    deltas.insert(0, {"role": "assistant", "content": ""})
    return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}, [
        *({**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas),
        {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {**chunk, "choices": [], "usage": usage},
    ]


def responses(request, answer, id):
    head = {"id": id, "object": "response", "created_at": 1, "model": request["model"]}
    content = [{"type": "output_text", "text": answer, "annotations": []}]
    output = [
        {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": THOUGHT}]},
        {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content},
    ]
    whole = {**head, "status": "completed", "error": None, "output": output, "usage": {**USAGE, "total_tokens": 18}}
    delta = {"type": "response.output_text.delta", "item_id": "msg_1", "output_index": 1, "content_index": 0}
    return whole, [
        {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}},
        *({**delta, "delta": piece} for piece in halves(answer)),
        {"type": "response.completed", "response": whole},
    ]


def anthropic(request, answer, id):
    head = {"id": id, "type": "message", "role": "assistant", "model": request.get("model", "m"), "usage": USAGE}
    events = [{"type": "message_start", "message": {**head, "content": [], "stop_reason": None}}]
    for index, (kind, text) in enumerate([("thinking", THOUGHT), ("text", answer)]):
        events.append({"type": "content_block_start", "index": index, "content_block": {"type": kind, kind: ""}})
        for piece in halves(text):
            events.append(
                {"type": "content_block_delta", "index": index, "delta": {"type": f"{kind}_delta", kind: piece}}
            )
        events.append({"type": "content_block_stop", "index": index})
    events += [
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": USAGE},
        {"type": "message_stop"},
    ]
    content = [{"type": "thinking", "thinking": THOUGHT, "signature": "s"}, {"type": "text", "text": answer}]
    return {**head, "content": content, "stop_reason": "end_turn"}, events


def gemini(request, answer, id):
    def response(parts, **rest):
        return {"responseId": id, "candidates": [{"content": {"role": "model", "parts": parts}, **rest}]}

    thought, (first, second) = {"text": THOUGHT, "thought": True}, halves(answer)
    events = [response([thought]), response([{"text": first}]), response([{"text": second}], finishReason="STOP")]
    return response([thought, {"text": answer}], finishReason="STOP"), events


def completions(request, answer, id):
    def response(text, finish_reason=None):
        choices = [{"index": 0, "text": text, "finish_reason": finish_reason}]
        return {"id": id, "object": "text_completion", "created": 1, "model": request["model"], "choices": choices}

    return response(answer, "stop"), [*map(response, halves(answer)), response("", "stop")]


def interactions(request, answer, id):
    thought, text = {"type": "text", "text": THOUGHT}, {"type": "text", "text": answer}
    steps = [{"type": "thought", "summary": [thought]}, {"type": "model_output", "content": [text]}]
    return {"id": id, "status": "completed", "steps": steps}, [
        {"event_type": "interaction.created", "interaction": {"id": id, "status": "in_progress"}},
        {"event_type": "step.start", "index": 0, "step": {"type": "thought"}},
        {"event_type": "step.delta", "index": 0, "delta": {"type": "thought_summary", "content": thought}},
        {"event_type": "step.start", "index": 1, "step": {"type": "model_output"}},
        *({"event_type": "step.delta", "index": 1, "delta": text | {"text": piece}} for piece in halves(answer)),
        {"event_type": "interaction.completed", "interaction": {"id": id, "status": "completed"}},
    ]


FORMATS = {
    "chat/completions": chat,
    "completions": completions,
    "responses": responses,
    "v1/messages": anthropic,
    "invoke": anthropic,
    "invoke-with-response-stream": anthropic,
    "enerateContent": gemini,
    "interactions": interactions,
}


def server_sent_event(event):
    name = event.get("type") or event.get("event_type")
    return (f"event: {name}\n" if name else "").encode() + f"data: {json.dumps(event)}\n\n".encode()


def aws_event(event):
    names = {":message-type": "event", ":event-type": "chunk"}
    payload = {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}
    if "error" in event:
        names, payload = {":message-type": "exception", ":exception-type": "throttlingException"}, event["error"]
    headers = b"".join(b"%c%s\7\0%c%s" % (len(k), k.encode(), len(v), v.encode()) for k, v in names.items())
    rest = headers + json.dumps(payload).encode()
    lengths = struct.pack(">II", len(rest) + 16, len(headers))
    message = lengths + struct.pack(">I", zlib.crc32(lengths)) + rest
    return message + struct.pack(">I", zlib.crc32(message))


def prompt_of(request):
    messages = request.get("messages") or request.get("contents") or request.get("prompt") or request["input"]
    if isinstance(messages, str):
        return messages
    message = [message for message in messages if message.get("role") == "user"][-1]
    content = message.get("content") or message["parts"]
    return content if isinstance(content, str) else content[0]["text"]


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.gzip = False
        self.fixed_id = None
        self.gather = None
        """A barrier that holds each reply until enough requests have arrived."""
        self.served = []
        self.refused = []
        self.hanging = threading.Event()
        self.resume = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def bodies(self):
        return [(each.request, each.response) for each in self.served]

    def __exit__(self, *exception):
        self.resume.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server, path = self.server, self.path.partition("?")[0]
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        write = next((write for ending, write in FORMATS.items() if path.endswith(ending)), None)
        if write is None or "channel" in request:
            return self.send(200, {"ok": True, "secret": "TOOL-RESPONSE"})
        prompt = prompt_of(request)
        if "[400]" in prompt or ("[500]" in prompt and prompt not in server.refused):
            server.refused.append(prompt)
            return self.send(400 if "[400]" in prompt else 500, {"error": {"message": "refused"}})
        if server.gather:
            server.gather.wait(10)
        whole, events = write(request, f"echo: {prompt[:200]}", server.fixed_id or f"id-{uuid.uuid4().hex}")
        streamed = request.get("stream") or "stream" in path
        server.served.append(Served(prompt, request, events if streamed else whole))
        if streamed:
            return self.stream(events, prompt, [b"data: [DONE]\n\n"] if write in (chat, completions) else [])
        if "[hang]" in prompt:
            self.hang()
        self.send(200, whole)

    def hang(self):
        self.server.hanging.set()
        self.server.resume.wait(20)

    def begin(self, status, content_type):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Retry-After-Ms", "1")
        if self.server.gzip:
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        self.compressor = zlib.compressobj(wbits=31) if self.server.gzip else None

    def write(self, data, last=False):
        if self.compressor:
            data = self.compressor.compress(data) + self.compressor.flush(zlib.Z_FINISH if last else zlib.Z_SYNC_FLUSH)
        self.wfile.write(b"%x\r\n%s\r\n%s" % (len(data), data, b"0\r\n\r\n" if last else b""))

    def send(self, status, body):
        self.begin(status, "application/json")
        self.write(json.dumps(body, ensure_ascii=False).encode(), last=True)

    def stream(self, events, prompt, ending):
        if "[oops]" in prompt:
            events, ending = [events[0], {"type": "error", "error": {"message": "overloaded"}}], []
        is_bedrock = self.path.endswith("response-stream")
        texts = [*map(aws_event if is_bedrock else server_sent_event, events), *ending]
        self.begin(200, "application/vnd.amazon.eventstream" if is_bedrock else "text/event-stream")
        if "[burst]" in prompt:
            return self.write(b"".join(texts), last=True)
        for position, text in enumerate(texts, 1):
            if position == len(events) and "[break]" in prompt:
                self.close_connection = True
                return
            if position == 2 and "[hang]" in prompt:
                self.hang()
            self.write(text, last=position == len(texts))

    def log_message(self, *arguments):
        pass
