"""A synthetic agent run: an agent span, three model spans and some tool spans, with its JSON already serialised."""

import json
import random
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

MARKER = "kumquat"
"""Opens every text and is not personal data. Counting it in exported bytes shows which texts were exported."""
EMAIL_DOMAIN = "@example.org"
MODEL, TOOL = "model-1", "search"
MODEL_CALLS = 3

_VARIANTS = 4
_SYSTEM_PROMPT_WEIGHT = 3
_WORDS_PER_EMAIL = 80
_WORDS = {
    "ascii": "the order was shipped on Monday, and a customer asked whether it could arrive before their holiday. "
    'Our warehouse has 14 of these in stock; please confirm your "billing" address so that we can refund it.\n',
    "non-ascii": "注文は月曜日に 発送されました。 Заказ отправлен в понедельник, größere Stückzahl verfügbar. "
    'تم شحن الطلب 주문이 발송되었습니다 "café" 14 📦\n',
}


@dataclass(frozen=True)
class Shape:
    kilobytes: int
    """The UTF-8 size of all the payloads of one run."""
    tool_calls: int = 2
    script: str = "ascii"
    earlier_turns: int = 0
    """Pairs of a question and an answer that come before the new question."""

    @property
    def spans(self) -> int:
        return 1 + MODEL_CALLS + self.tool_calls


class Step(NamedTuple):
    """One span, in no particular vocabulary."""

    kind: str
    name: str
    input: str
    output: str
    children: tuple["Step", ...] = ()
    call_id: str = ""

    def payloads(self) -> Iterator[str]:
        for step in (self, *self.children):
            yield from (step.input, step.output)

    def recorded(self) -> Iterator[str]:
        """The payloads whose texts a record holds: the question, the answer and each tool's result."""
        yield from (self.input, self.output)
        yield from (step.output for step in self.children if step.kind == "tool")


@cache
def runs_of(shape: Shape) -> list[Step]:
    """A few runs of this shape, each with texts of its own."""
    return [_sized_run(shape, seed) for seed in range(_VARIANTS)]


def _sized_run(shape: Shape, seed: int) -> Step:
    wanted, length = shape.kilobytes * 1024, 100
    envelope = _size(_run(shape, seed, 0))
    for _ in range(3):  # Escapes and multi-byte characters make the size only roughly proportional to the length.
        length = round(length * (wanted - envelope) / (_size(_run(shape, seed, length)) - envelope))
    run = _run(shape, seed, length)
    if abs(_size(run) / wanted - 1) > 0.03 or not all(EMAIL_DOMAIN in text for text in (run.input, run.output)):
        raise ValueError(f"{shape} is too small for its messages")
    return run


def _size(run: Step) -> int:
    return sum(len(payload.encode()) for payload in run.payloads())


def _run(shape: Shape, seed: int, length: int) -> Step:
    """As in real frameworks, each model call repeats the conversation so far."""
    rng = random.Random(seed)

    def text(weight: int = 1) -> str:
        return _prose(rng, shape.script, length * weight)

    question, answer = _said("user", text()), _said("assistant", text())
    history = [_said(role, text()) for role in ("user", "assistant") * shape.earlier_turns]
    conversation = [_said("system", text(_SYSTEM_PROMPT_WEIGHT)), *history, question]
    children = []
    half = shape.tool_calls // 2
    for numbers in (range(half), range(half, shape.tool_calls)):
        calls = [{"type": "tool_call", "id": f"c{n}", "name": TOOL, "arguments": {"page": n}} for n in numbers]
        request = {"role": "assistant", "parts": calls}
        children.append(Step("model", MODEL, _json(conversation), _json([request])))
        conversation.append(request)
        for call in calls:
            result = {"text": text()}
            children.append(Step("tool", call["name"], _json(call["arguments"]), _json(result), call_id=call["id"]))
            response = {"type": "tool_call_response", "id": call["id"], "response": result}
            conversation.append({"role": "tool", "parts": [response]})
    children.append(Step("model", MODEL, _json(conversation), _json([answer])))
    return Step("agent", "assistant", _json([question]), _json([answer]), tuple(children))


def _prose(rng: random.Random, script: str, length: int) -> str:
    vocabulary = _WORDS[script].split(" ")
    words, size = [MARKER], len(MARKER)
    while size < length:
        is_email = len(words) % _WORDS_PER_EMAIL == 1
        words.append(f"j{rng.randrange(99)}{EMAIL_DOMAIN}" if is_email else rng.choice(vocabulary))
        size += len(words[-1]) + 1
    if size > length and len(words) > 2:
        words.pop()
    return " ".join(words).ljust(length)


def _said(role: str, text: str) -> dict[str, Any]:
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def _json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
