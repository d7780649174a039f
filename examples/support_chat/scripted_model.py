"""A stand-in for a language model, so that the example needs no key. It heeds its instructions and its token limit."""

import re
from dataclasses import dataclass, field

MAIN_MODEL, FALLBACK_MODEL = "small-model", "large-model"

outage = False
"""While this is set, the main model answers every request with a 503."""

_ORDER_ID = re.compile(r"\b[A-Za-z]-\d+\b")


class ProviderError(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


@dataclass
class Reply:
    text: str = ""
    tool: str | None = None
    arguments: dict = field(default_factory=dict)
    finish_reason: str = "stop"


def reply(model: str, instructions: str, said: list[str], results: list[str], max_tokens: int) -> Reply:
    """`said` are the user's messages, and `results` what tools have returned since the last of them."""
    if model == MAIN_MODEL and outage:
        raise ProviderError(503, "the model is overloaded")
    if model == MAIN_MODEL and "[photo]" in said[-1]:
        raise ProviderError(400, "this model takes no images")
    plan = _plan(instructions, said)
    if len(results) < len(plan):
        return plan[len(results)]
    words = _answer(plan, results).split()
    if len(words) > max_tokens:
        return Reply(" ".join(words[:max_tokens]), finish_reason="length")
    return Reply(" ".join(words))


def _plan(instructions: str, said: list[str]) -> list[Reply]:
    """The replies that come before the answer: tool calls, or a refusal."""
    message = said[-1].lower()
    order_ids = _ORDER_ID.findall(said[-1])
    if "knife" in message and "sells knives" not in instructions:
        return [Reply("I cannot help with that.", finish_reason="content_filter")]
    if "billing agent" in instructions:
        return [_call("find_invoice", order_id=order_ids[0])]
    if "charged" in message:
        return [_call("ask_billing", question=said[-1])]
    if "how" in message.split():
        return [_call("search_help", query=said[-1])]
    if "cancel" in message:
        discussed = order_ids or _ORDER_ID.findall(" ".join(said))
        position = 0 if "take the first" in instructions else -1
        return [_call("cancel_order", order_id=discussed[position])] if discussed else []
    if "parcel" in message and order_ids:
        times = 3 if "late" in message and "until it moves" in instructions else 1
        return [_call("track_shipment", order_id=order_ids[0])] * times
    plan = [_call("find_order", order_id=order_id) for order_id in order_ids]
    if "refund" in message and order_ids:
        plan[0] = _call("refund", order_id=order_ids[0])
    return plan


def _call(tool: str, **arguments: str) -> Reply:
    return Reply(tool=tool, arguments=arguments, finish_reason="tool_call")


def _answer(plan: list[Reply], results: list[str]) -> str:
    sentences = []
    for call, result in zip(plan, results, strict=False):
        state = re.search(r"state\W+([\w ]+)", result)
        if "order_id" not in call.arguments:
            sentences.append(result.strip("[]'\""))
        elif call.tool == "find_invoice":
            sentences.append(f"Order {call.arguments['order_id']} cost {result}.")
        else:
            sentences.append(f"Order {call.arguments['order_id'].upper()} is {state[1] if state else result}.")
    return " ".join(dict.fromkeys(sentences)) or "Which order do you mean?"
