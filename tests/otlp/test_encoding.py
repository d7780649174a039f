import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.sdk.resources import Resource

from agent_capture.otlp.encoding import LogData, encode_logs
from agent_capture.sdk.logs import readable_log_records
from tests.support import pipeline
from tests.support.receivers import plain


def log(body, resource=None):
    resource = resource or Resource({"service.name": "shop"}, "https://example.com/schema")
    return LogData("an.event", body, {"n": 0, "words": ("a", "b")}, resource, 5, 0, 2**127, 7, 1, observed_timestamp=6)


def test_it_gives_what_the_sdks_encoder_gives():
    body = {"text": "é", "empty": "", "no": False, "list": [1, 2.5, [b"x"], {}], "map": {"a": []}}
    first, other = log(body), log("text", Resource({"service.name": "other"}))
    logs = [first, other, log(body, first.resource)]
    assert ExportLogsServiceRequest.FromString(encode_logs(logs)) == pipeline.encode_logs(readable_log_records(logs))


scalars = st.none() | st.booleans() | st.sampled_from([0, 1, 1.0, "", "a"])
values = scalars | st.lists(st.sampled_from("ab"), max_size=2) | st.dictionaries(st.sampled_from("xy"), scalars)


@given(st.lists(st.tuples(st.dictionaries(st.sampled_from("ab"), values), st.integers(0, 1)), max_size=8))
def test_a_record_takes_nothing_from_its_neighbours(bodies):
    def encoded(logs):
        groups = ExportLogsServiceRequest.FromString(encode_logs(logs)).resource_logs
        return [message for group in groups for message in group.scope_logs[0].log_records]

    resource = Resource({})
    logs = [LogData("e", body, {"n": number}, resource, 5, 0, number, number) for body, number in bodies]
    assert encoded(logs) == [encoded([each])[0] for each in logs]


@pytest.mark.parametrize(
    ("value", "expected"),
    [(None, None), (2**63, str(2**63)), ("a\ud800", "a\ufffd"), (datetime.date(2027, 1, 2), "2027-01-02")],
    ids=["null", "huge", "surrogate", "date"],
)
def test_one_odd_value_loses_nothing(value, expected):
    request = ExportLogsServiceRequest.FromString(encode_logs([log({"odd": value, "list": [value]})]))
    assert plain(request.resource_logs[0].scope_logs[0].log_records[0].body) == {"odd": expected, "list": [expected]}


def test_one_odd_key_loses_nothing():
    request = ExportLogsServiceRequest.FromString(encode_logs([log({404: "a", "b\ud800": "c"})]))
    assert plain(request.resource_logs[0].scope_logs[0].log_records[0].body) == {"404": "a", "b\ufffd": "c"}
