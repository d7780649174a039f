import dataclasses
import json
from dataclasses import dataclass

from hypothesis import given
from hypothesis import strategies as st
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.trace import SpanContext, StatusCode

from agent_capture import CaptureRecord, ToolActivity
from agent_capture.sdk.logs import InMemoryLogRecordExporter
from tests.support import runs
from tests.support.pipeline import Pipeline, encode_logs
from tests.support.receivers import plain
from tests.support.runs import SECRET

OPERATIONS = {"agent": "invoke_agent", "model": "chat", "tool": "execute_tool"}
PLACES = {
    "known key": lambda span: span.set_attribute("gen_ai.output.messages", runs.messages("assistant", SECRET)),
    "cut JSON": lambda span: span.set_attribute("gen_ai.input.messages", runs.messages("user", SECRET)[:-4]),
    "unknown key": lambda span: span.set_attribute("extra.notes", [SECRET]),
    "event": lambda span: span.add_event("note", {"text": SECRET}),
    "link": lambda span: span.add_link(SpanContext(1, 1, True), {"text": SECRET}),
    "name": lambda span: span.update_name(f"{span.name} {SECRET}"),
    "status": lambda span: span.set_status(StatusCode.ERROR, SECRET),
    "exception": lambda span: span.record_exception(ValueError(SECRET)),
}


@dataclass
class Node:
    kind: str
    parent: int | None
    places: list[str]


@st.composite
def trees(draw):
    """Spans in start order, and the order in which they end: any at all."""
    nodes = []
    for index in range(draw(st.integers(1, 10))):
        kind = draw(st.sampled_from([*OPERATIONS, "plain"]))
        parent = draw(st.none() | st.integers(0, index - 1)) if index else None
        places = [] if kind == "plain" else draw(st.lists(st.sampled_from(sorted(PLACES)), max_size=3))
        nodes.append(Node(kind, parent, places))
    return nodes, draw(st.permutations(range(len(nodes))))


def inside_an_agent(nodes, node):
    return node.parent is not None and (
        nodes[node.parent].kind == "agent" or inside_an_agent(nodes, nodes[node.parent])
    )


@given(trees())
def test_any_span_tree_leaks_nothing_loses_no_span_and_gives_each_run_one_record(tree):
    nodes, end_order = tree
    with Pipeline() as pipeline:
        spans = []
        for node in nodes:
            context = Context() if node.parent is None else trace.set_span_in_context(spans[node.parent])
            attributes = {"gen_ai.operation.name": OPERATIONS[node.kind]} if node.kind in OPERATIONS else {}
            spans.append(pipeline.tracer().start_span(node.kind, context, attributes=attributes))
        for index in end_order:
            for place in nodes[index].places:
                PLACES[place](spans[index])
            spans[index].end()
        pipeline.assert_no_leak(SECRET)
        assert [span.context for span in pipeline.spans()] == [spans[index].context for index in end_order]
        roots = [s for s, n in zip(spans, nodes, strict=True) if n.kind == "agent" and not inside_an_agent(nodes, n)]
        assert sorted(log.span_id for log in pipeline.record_logs()) == sorted(s.context.span_id for s in roots)
        stats = pipeline.stats()
        assert (stats.held_bytes, stats.open_runs, stats.problems) == (0, 0, {})
        assert not pipeline.processor.engine.tracker.has_steps


@given(trees(), st.data())
def test_spans_that_say_what_they_are_only_as_they_end_lose_no_run(tree, data):
    nodes, end_order = tree
    with Pipeline() as pipeline:
        spans = []
        for node in nodes:
            context = Context() if node.parent is None else trace.set_span_in_context(spans[node.parent])
            early = {"gen_ai.operation.name": OPERATIONS.get(node.kind), "gen_ai.system": "openai"}
            keys = [] if node.kind == "plain" else data.draw(st.lists(st.sampled_from(sorted(early)), unique=True))
            spans.append(pipeline.tracer().start_span(node.kind, context, attributes={key: early[key] for key in keys}))
        for index in end_order:
            if nodes[index].kind != "plain":
                spans[index].set_attribute("gen_ai.operation.name", OPERATIONS[nodes[index].kind])
            for place in nodes[index].places:
                PLACES[place](spans[index])
            spans[index].end()
        pipeline.assert_no_leak(SECRET)
        # An agent that outlives the one around it, and never said what it was until then, is a run as well.
        agents = {s.context.span_id: n for s, n in zip(spans, nodes, strict=True) if n.kind == "agent"}
        recorded = [log.span_id for log in pipeline.record_logs()]
        assert {each for each, node in agents.items() if not inside_an_agent(nodes, node)} <= set(recorded)
        assert sorted(recorded) == sorted(agents.keys() & recorded)
        stats = pipeline.stats()
        assert (stats.held_bytes, stats.open_runs, stats.problems) == (0, 0, {})
        assert not pipeline.processor.engine.tracker.has_steps


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


awkward_text = st.text(st.characters(exclude_categories=()), max_size=8) | st.just("\ud83d alone")
leaves = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**70), 2**70),
    st.floats(),
    awkward_text,
    st.binary(max_size=4),
    st.datetimes(),
    st.decimals(),
    st.builds(object),
    st.sampled_from([40, 3000]).map(nested),
)
anything = st.recursive(
    leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(awkward_text | st.integers(), inner, max_size=3)
)


def refuse(constant):
    raise AssertionError(f"{constant} is not strict JSON")


@given(st.data())
def test_whatever_a_redactor_returns_arrives_as_otlp_and_strict_json(data):
    text, value, name = data.draw(leaves), data.draw(anything), data.draw(awkward_text)

    def redactor(record):
        calls = (ToolActivity(name, value, value),)
        return dataclasses.replace(record, agent_name=name, input_text=text, tool_calls=calls, schema_version=value)

    exporter = InMemoryLogRecordExporter()
    with Pipeline(redactor=redactor, record_exporter=exporter) as pipeline:
        runs.run(pipeline.tracer())
    request = ExportLogsServiceRequest.FromString(encode_logs(exporter.get_finished_logs()).SerializeToString())
    body = plain(request.resource_logs[0].scope_logs[0].log_records[0].body)
    json.loads(body["toolCalls"][0]["result"] or "null", parse_constant=refuse)
    json.dumps(CaptureRecord.from_log_body(body).to_json(), allow_nan=False, ensure_ascii=False).encode()
