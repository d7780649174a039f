from agent_capture import CaptureRecord, ToolActivity


def record(input_text="", output_text="", arguments=None, result=None, **fields):
    fields = {"tool_calls": (ToolActivity("lookup", arguments, result),), "content": "redacted", **fields}
    structure = ("r1", "2026-03-04T05:06:07+00:00", "support", "t-s", ("rule",), "failed")
    return CaptureRecord(*structure, input_text, output_text, **fields)
