"""Our table in chdb, which is ClickHouse's engine without its server, filled as the Collector's exporter fills it."""

from contextlib import contextmanager

import msgspec
from chdb.session import Session

from tests.collector import output
from tests.collector.servers import CONFIGS


@contextmanager
def database(directory):
    with Session(str(directory)) as session:
        session.query((CONFIGS / "clickhouse" / "schema.sql").read_text())
        yield session


def insert(session, records_file):
    rows = [row for request in output.requests_in(records_file) for row in _rows(request)]
    path = records_file.with_name("rows.jsonl")
    path.write_bytes(msgspec.json.Encoder().encode_lines(rows))
    columns = ", ".join(rows[0])
    session.query(f"INSERT INTO agent_capture.records ({columns}) FROM INFILE '{path}' FORMAT JSONEachRow")


def _rows(request):
    """The columns are those of `internal/sqltemplates/logs_insert.sql` in the exporter."""
    for group in request["resourceLogs"]:
        resource = _texts(group["resource"])
        for scope in group["scopeLogs"]:
            for log in scope["logRecords"]:
                time = log.get("timeUnixNano") or log["observedTimeUnixNano"]
                yield {
                    "Timestamp": f"{time[:-9]}.{time[-9:]}",
                    "TraceId": log["traceId"],
                    "SpanId": log.get("spanId", ""),
                    "TraceFlags": log.get("flags", 0),
                    "SeverityText": log.get("severityText", ""),
                    "SeverityNumber": log.get("severityNumber", 0),
                    "ServiceName": resource["service.name"],
                    "Body": _text(output.plain(log.get("body", {})) or ""),
                    "ResourceSchemaUrl": group.get("schemaUrl", ""),
                    "ResourceAttributes": resource,
                    "ScopeSchemaUrl": scope.get("schemaUrl", ""),
                    "ScopeName": scope["scope"]["name"],
                    "ScopeVersion": scope["scope"].get("version", ""),
                    "ScopeAttributes": _texts(scope["scope"]),
                    "LogAttributes": _texts(log),
                }


def _texts(item):
    return {key: _text(value) for key, value in output.attributes(item).items()}


def _text(value):
    return value if isinstance(value, str) else msgspec.json.encode(value, order="sorted").decode()
