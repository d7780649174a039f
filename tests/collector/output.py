"""What a Collector's file exporter wrote, read without the help of our own readers."""

import re

import msgspec

from agent_capture import CaptureRecord

_ID = re.compile(rb'"log.record.uid","value":{"stringValue":"(\w+)')


def plain(value):
    """The Python value of an OTLP/JSON `AnyValue`."""
    match value:
        case {"kvlistValue": pairs}:
            return attributes(pairs, "values")
        case {"arrayValue": items}:
            return [plain(item) for item in items.get("values", ())]
        case {"intValue": number}:
            return int(number)
    return next(iter(value.values()), None)


def attributes(item, field="attributes"):
    return {pair["key"]: plain(pair.get("value", {})) for pair in item.get(field, ())}


def spans_in(request):
    groups = request.get("resourceSpans", ())
    return [span for group in groups for scope in group["scopeSpans"] for span in scope["spans"]]


def logs_in(request):
    groups = request.get("resourceLogs", ())
    return [log for group in groups for scope in group["scopeLogs"] for log in scope["logRecords"]]


def requests_in(path):
    with open(path, "rb") as file:
        yield from map(msgspec.json.decode, file)


def spans(path):
    return [span for request in requests_in(path) for span in spans_in(request)]


def logs(path):
    return [log for request in requests_in(path) for log in logs_in(request)]


def bodies(path):
    return [plain(log.get("body", {})) for log in logs(path)]


def records(path):
    return list(map(CaptureRecord.from_log_body, bodies(path)))


class Arrivals:
    """Follows a file of records as it grows."""

    def __init__(self, path):
        self._path = path
        self._offset = 0
        self._ids = []

    def ids(self):
        return set(self.ids_with_repeats())

    def ids_with_repeats(self):
        with open(self._path, "rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                self._ids += _ID.findall(line)
        return self._ids
