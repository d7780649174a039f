"""A support agent with a bug. A regular expression stands in for the model, so it needs no key."""

import re

import agent_capture

ORDERS = {"A-1042": "shipped", "B-7": "being packed"}


@agent_capture.tool
def find_order(order_id: str) -> str:
    return ORDERS[order_id]


@agent_capture.invocation("support_agent")
def answer(question: str) -> str:
    mentioned = re.search(r"\b[A-Za-z]-\d+\b", question)
    if mentioned is None:
        return "Which order do you mean?"
    return f"Your order is {find_order(mentioned[0])}."
