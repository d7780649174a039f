"""What happens in a run, and what its event should hold. Nothing here looks at telemetry or at capture's output."""

import json

from .casts import SESSION_ID, TOOL_ERROR, USER_ID
from .mock_model import INPUT_TOKENS, OUTPUT_TOKENS, Call, Refusal, Reply, Silence

SEQUENCES = {"approval": ("pause", "resume"), "after_error": ("model_error", "plain", "tool_error")}
"""The scenarios of several runs, by their scenes. Any other scenario is the one scene of its name."""


class Scene:
    """One run. An application reads `name`, and may give the model another script or correct what is expected."""

    def __init__(self, name, cast, model, memory):
        self.name, self.cast, self.model = name, cast, model
        self.memory = memory
        """Shared by the scenes of one scenario."""
        self.streams = name in ("parallel_stream", "stream_error", "abandoned")
        exchanges = {"ok": 1, "image": 1, "long_chat": 80}.get(name, 0)
        self.history = [*zip(("user", "assistant"), cast.history, strict=True)] * exchanges
        self.corrections = {}
        self.earlier_runs = []
        """The expected events of a session's earlier turns, where each is a run."""
        self.lookups = [Call(cast.tool.__name__, arguments, cast.tool(**arguments)) for arguments in cast.arguments]
        self.lookup, self.answer = Reply(calls=(self.lookups[0],)), Reply(cast.answer)
        self.refusal = Refusal(400, f"Invalid prompt CANARYERROR: {cast.question}")
        self.script(*self._usual_script())

    def script(self, *replies):
        self.model.load(replies)

    def delegate(self, name, arguments, ending=""):
        """The agent calls its helper as a tool. A framework may add an `ending` to the helper's answer."""
        call = Call(name, arguments, self.cast.helper_answer + ending)
        self.script(Reply(calls=(call,)), self.lookup, Reply(self.cast.helper_answer), self.answer)

    def hand_off(self, name, arguments):
        self.script(Reply(calls=(Call(name, arguments, listed=False),)), self.lookup, self.answer)

    def structure(self, as_tool=None):
        """The answer is a `Verdict`, as JSON text or as the arguments of a tool that is none."""
        verdict = {"summary": self.cast.answer, "score": 4}
        reply = Reply(calls=(Call(as_tool, verdict, listed=False),)) if as_tool else Reply(json.dumps(verdict))
        self.script(self.lookup, reply)
        self.expect(output_text=..., output_json=verdict)

    def expect(self, **values):
        """Set an expected value. `...` leaves it out."""
        self.corrections.update(values)

    def end_earlier_run(self, question, answer):
        self.earlier_runs.append(
            self.expected(self.cast.answer, None) | {"input_text": question, "output_text": answer}
        )

    async def read(self, stream):
        """A stream's items. In `abandoned` the reader leaves without closing it, once the model has been asked."""
        items = []
        async for item in stream:
            items.append(item)
            if self.name == "abandoned" and self.model.given:
                self.memory["stream"] = stream
                raise Abandoned
        return items

    def expected(self, answer, error):
        """The event that a user would expect, given what the application saw."""
        status = self._status(error)
        replies = [reply for reply in self.model.given if isinstance(reply, Reply)]
        calls = [call for reply in replies for call in reply.calls + reply.written_calls if call.listed]
        values = {
            "agent_name": self.cast.agent,
            "status": status,
            "error_type": (type(error).__name__ if error else ...) if status == "failed" else None,
            "input_text": self.cast.question,
            "output_text": self.cast.answer if status == "completed" else "",
            "tool_calls": calls,
            "user_id": USER_ID,
            "session_id": SESSION_ID,
            "model_turns": len(self.model.given),
            "input_tokens": INPUT_TOKENS * len(replies) or ...,
            "output_tokens": OUTPUT_TOKENS * len(replies) or ...,
        }
        values |= self._usual_corrections() | self.corrections
        if status == "completed" and values["output_text"] is not ...:
            assert str(answer).strip() == values["output_text"], f"the application got {answer!r}"
        if values["tool_calls"] is not ...:
            fields = ("name", "arguments", "result", "error")
            values["tool_calls"] = [{field: getattr(call, field) for field in fields} for call in values["tool_calls"]]
        return {key: value for key, value in values.items() if value is not ...}

    def _status(self, error):
        if self.name in ("cancelled", "abandoned"):
            return self.name
        failed = error or isinstance(self.model.given[-1], Refusal)
        if failed and not self.name.endswith("error"):
            raise AssertionError(f"{self.name} should not fail") from error
        return "failed" if failed else "interrupted" if self.name.endswith("pause") else "completed"

    def _usual_script(self):
        cast = self.cast
        match self.name:
            case "model_error" | "stream_error":
                return [self.refusal]
            case "late_error":
                return [self.lookup, self.refusal]
            case "retry":
                return [Refusal(429, self.refusal.message), self.lookup, self.answer]
            case "tool_error" | "mcp_error":
                return [Reply(calls=(Call(cast.tool.__name__, cast.broken_arguments, error=TOOL_ERROR),)), self.answer]
            case "parallel_stream":
                return [Reply("Un momento. CANARYOUTPUT", tuple(self.lookups)), self.answer]
            case "cancelled":
                return [self.lookup, Silence()]
            case "unknown_tool":
                names = ("find CANARYOUTPUT ann@example.com", "find_CANARYOUTPUT")
                return [*(Reply(calls=(Call(name, {"page": 1}, listed=False),)) for name in names), self.answer]
            case "limit_error" | "direct":
                return [self.lookup]
            case "plain" | "image" | "resume" | "abandoned":
                return [self.answer]
        return [self.lookup, self.answer]

    def _usual_corrections(self):
        match self.name:
            case "image":  # A placeholder's wording is capture's choice.
                return {"input_text": ..., "input_contains": self.cast.question}
            case "cancelled":
                return {"error_type": ...}
            case "pause" | "graph_pause":  # Whether a call that has not run yet is listed is left open.
                return {"error_type": ..., "tool_calls": ...}
            case "direct":  # The tool's result is the answer.
                return {"output_text": self.lookups[0].result}
            case "resume":
                return {"input_text": ..., "tool_calls": self.lookups[:1]}
        return {}


class Abandoned(Exception):
    """The application stopped reading a stream."""
