"""Records and OTLP/JSON, written without the help of the code under test."""

import json
from pathlib import Path

AWKWARD_TEXT = (
    'a "quote" \\ {{name}} ${HOME} {0} %s [red]x[/red] :smile: \x1b[2J \x9b \x7f \x85 \u2028 \u202e \ufeff \uffff '
    "\r\n\t- yaml: !!python/none # é 狗 👩‍🔧 ../../etc/passwd"
)


def record(id="r1", **fields):
    return {
        "schemaVersion": 1,
        "id": id,
        "capturedAt": "2027-01-10T12:00:00.000000+00:00",
        "agentName": "support",
        "invocationId": f"{'ab' * 16}-{'cd' * 8}",
        "reasons": ["rule"],
        "status": "completed",
        "errorType": None,
        "inputText": "Where is order 7?",
        "outputText": "Shipped.",
        "toolCalls": [call()],
        "content": "redacted",
        **fields,
    }


def call(name="find_order", **fields):
    return {"name": name, "arguments": {"id": 7}, "result": "shipped", "error": False, **fields}


def lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values)


def write(path, *values):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(lines(*values))
    return path


def any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [any_value(item) for item in value]}}
    if type(value) is int:
        return {"intValue": str(value)}
    return {} if value is None else {{str: "stringValue", bool: "boolValue", float: "doubleValue"}[type(value)]: value}


def pairs(attributes):
    return [{"key": key, "value": any_value(value)} for key, value in attributes.items()]


def span(id, name, attributes, *, parent=None, start=0, end=100, trace=1, **fields):
    """Times are in milliseconds after 2027-01-15T08:00:00Z."""
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{id:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": name,
        "startTimeUnixNano": _time(start),
        "endTimeUnixNano": _time(end),
        "attributes": pairs(attributes),
        **fields,
    }


def agent(id, question="Where is it?", name="support", **more):
    messages = [{"role": "user", "parts": [{"type": "text", "content": question}]}]
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name, "gen_ai.input.messages": messages}
    return span(id, f"invoke_agent {name}", attributes, **more)


def tool(id, name="find_order", result="shipped", **more):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, "gen_ai.tool.call.result": result}
    return span(id, f"execute_tool {name}", attributes, **more)


def log(body, attributes=None, *, time=50, span=None, trace=1, **fields):
    ids = {"traceId": f"{trace:032x}", "spanId": f"{span:016x}"} if span else {}
    return {
        "timeUnixNano": _time(time),
        "body": any_value(body),
        "attributes": pairs(attributes or {}),
        **ids,
        **fields,
    }


def record_log(data, attributes=None):
    calls = [each | {key: json.dumps(each[key]) for key in ("arguments", "result")} for each in data["toolCalls"]]
    return log(data | {"toolCalls": calls}, attributes, eventName="agent_capture.record")


def traces(*spans, scope="app", service="shop"):
    return {"resourceSpans": [_resource(service) | {"scopeSpans": [{"scope": {"name": scope}, "spans": spans}]}]}


def logs(*records, scope="app", service="shop"):
    return {"resourceLogs": [_resource(service) | {"scopeLogs": [{"scope": {"name": scope}, "logRecords": records}]}]}


def _resource(service):
    return {"resource": {"attributes": pairs({"service.name": service})}}


def _time(milliseconds):
    return str(1_800_000_000 * 10**9 + milliseconds * 10**6)


def run(number, **fields):
    """A record of today's format, in a trace of its own."""
    return record(f"{number:032x}", **({"invocationId": f"{number:032x}-{1:016x}", "signals": []} | fields))


def verdict(number, *, good, span=1, minute=0, **fields):
    """A line of a store's feedback on `run(number)`."""
    return {"runId": f"{number:032x}-{span:016x}", "good": good, "time": f"2020-01-10T13:{minute:02}:00Z", **fields}
