"""The viewer through its HTTP interface. tests/integration/viewer drives it in a browser."""

import gzip
import html
import json
import re

import pytest

from agent_capture.stores.forgetting import forget_user
from agent_capture.viewer import create_app
from agent_capture.viewer import index as index_module
from agent_capture.viewer.index import Index
from tests.cli.samples import call, lines, logs, record, record_log, run, verdict, write

TOKEN = "secret"
FAULT = {"issue": "a" * 12, "status": "failed", "errorType": "KeyError"}
RUN = f"/run?id={1:032x}"


class Browser:
    def __init__(self, source, cases):
        self.client = create_app(Index(source), cases, TOKEN).test_client()

    def get(self, path, status=200):
        reply = self.client.get(path if "token=" in path else _with_token(path))
        assert reply.status_code == status, reply.text
        return reply.text

    def save(self, page, **fields):
        version = re.search(r'name="version" value="(\w*)"', page)[1]
        return self.client.post(_with_token(RUN), data={"version": version, **fields})

    def listed(self, path):
        return [int(each, 16) for each in re.findall(r'class="row" href="/run\?id=(\w+)', self.get(path))]

    def issues(self):
        pattern = r'<strong>([^<]*)</strong>\s*<small>.*?data-label="Runs"><strong>(\d+)'
        return {title: int(runs) for title, runs in re.findall(pattern, self.get("/"), re.S)}


def _with_token(path):
    return f"{path}{'&' if '?' in path else '?'}token={TOKEN}"


def links(page):
    return [html.unescape(each) for each in re.findall(r'(?:href|src|action)="([^"]+)"', page)]


def append(path, *values):
    with path.open("a") as file:
        file.write(lines(*values))


@pytest.fixture
def day(tmp_path):
    return write(tmp_path / "store/2027-01-10.jsonl", run(1, **FAULT), run(2))


@pytest.fixture
def browser(day, tmp_path):
    return Browser(day.parent, tmp_path / "cases")


@pytest.mark.parametrize("path", ["/", RUN, "/static/style.css", "/version", "/nowhere"])
def test_each_request_needs_the_token_and_a_loopback_host(browser, path):
    refused = [browser.client.get(path), browser.client.post(path), browser.client.get(path + "?token=é")]
    for host in ("example.com", "localhost.example.com:80", "127.0.0.1.example.com"):
        refused.append(browser.client.get(_with_token(path), headers={"Host": host}))
    assert {(reply.status_code, TOKEN in reply.text) for reply in refused} == {(403, False)}
    for host in ("localhost:9", "127.0.0.1", "[::1]:9"):
        assert browser.client.get(_with_token(path), headers={"Host": host}).status_code != 403


def test_markup_stays_text_on_every_page_and_nothing_comes_from_elsewhere(tmp_path):
    text = "\"'></textarea><script>alert(1)</script>{{ 7 * 7 }}"
    names = dict.fromkeys(["agentName", "errorType", "errorSite", "release", "issue", "inputText", "outputText"], text)
    conversation = {"instructions": text, "history": [{"role": text, "text": text}], "documents": [text]}
    conversation["turns"] = [{"agent": text, "text": text + "!"}]
    tools = [call(text, arguments={text: text}, result=text, error=True, errorType=text, agent=text)]
    fields = {"conversation": conversation, "toolCalls": tools, "labels": {text: text}, "status": "failed"}
    write(tmp_path / "2027-01-10.jsonl", record("../" + text, **names, **fields), run(1))
    write(tmp_path / "feedback/2027-01-10.jsonl", verdict(1, good=False, comment=text))
    browser = Browser(tmp_path, tmp_path / "cases")
    seen, waiting = set(), {_with_token("/")}
    while waiting:
        path = waiting.pop()
        seen.add(path)
        assert path.startswith("/") and not path.startswith("//")
        page = browser.get(path)
        assert "<script>" not in page
        waiting |= set(links(page)) - seen
    assert sum(path.startswith("/run?") for path in seen) == 4
    assert "default-src 'none'" in browser.client.get(_with_token("/")).headers["Content-Security-Policy"]
    assert not (tmp_path / "cases").exists()


def test_new_records_and_feedback_appear_and_forgotten_ones_go(browser, day):
    assert browser.issues() == {"KeyError": 1}
    version = browser.get("/version")
    assert browser.get("/version") == version
    line = lines(run(3, **FAULT, userHash="c" * 16))
    for piece, runs in ((line[:30], 1), (line[30:], 2)):
        with day.open("a") as file:
            file.write(piece)
        assert browser.issues() == {"KeyError": runs}
    assert browser.get("/version") != version
    feedback = write(day.parent / "feedback/2027-01-10.jsonl", verdict(2, good=False), verdict(4, good=False))
    assert browser.issues() == {"KeyError": 2, "Bad feedback": 1}
    write(day.parent / "2027-01-11.jsonl", run(4), run(1, **FAULT))
    assert browser.issues() == {"KeyError": 2, "Bad feedback": 2}
    append(feedback, verdict(2, good=True, minute=1))
    forget_user(day.parent, "c" * 16)
    assert browser.issues() == {"KeyError": 1, "Bad feedback": 1}
    append(feedback, verdict(4, good=True, minute=1))
    assert browser.issues() == {"KeyError": 1}
    browser.get(f"/run?id={3:032x}", 404)


@pytest.mark.parametrize(
    "saved",
    [
        lambda runs: gzip.compress(lines(*runs).encode()),
        lambda runs: json.dumps(runs, indent=2).encode(),
        lambda runs: ("\ufeff" + lines(*runs).rstrip()).encode(),
        lambda runs: lines(*runs).replace("\n", "\r\n").encode(),
        lambda runs: lines(*(logs(record_log(each)) for each in runs)).encode(),
    ],
    ids=["gzip", "array", "byte order mark", "crlf", "collector"],
)
def test_any_source_is_shown_and_followed(tmp_path, saved):
    path, runs = tmp_path / "records", [run(1, **FAULT), run(2, **FAULT, inputText="half \ud83d")]
    browser = Browser(path, None)
    for count in (1, 2):
        path.write_bytes(saved(runs[:count]))
        assert browser.issues() == {"KeyError": count}
    assert "half" in browser.get(f"/run?id={2:032x}")


def test_runs_are_paged_newest_first_and_searched(tmp_path, monkeypatch):
    runs = [run(n, capturedAt=f"2027-01-10T12:{n:02}:00Z", release=f"v{n % 2}") for n in range(59, 0, -1)]
    runs[-1]["toolCalls"] = [call(result={"note": 'Café "Ost"'})]
    write(tmp_path / "2027-01-10.jsonl", *runs)
    write(tmp_path / "feedback/2027-01-10.jsonl", verdict(7, good=False, comment="Rude"))
    browser = Browser(tmp_path, None)
    assert browser.listed("/issues/all") == list(range(59, 9, -1))
    assert browser.listed(f"/issues/all?before={10:032x}&release=v1") == [9, 7, 5, 3, 1]
    assert browser.listed('/issues/all?q=CAFÉ "ost') == [1]
    assert browser.listed("/issues/all?q=rude") == [7]
    assert browser.listed(f"/issues/all?q={33:032x}") == [33]
    assert browser.listed("/issues/all?q=agentName") == []
    monkeypatch.setattr(index_module, "_SEARCH_SECONDS", -1)
    assert f"before={59:032x}" in browser.get("/issues/all?q=rude")


def test_runs_without_text_do_not_hide_those_that_can_be_reviewed(tmp_path):
    runs = [run(n, **FAULT, content="omitted" if n % 2 == 0 else "redacted") for n in range(1, 5)]
    browser = Browser(write(tmp_path / "f", *runs), None)
    assert browser.listed(f"/issues/{FAULT['issue']}") == [3, 1]
    assert browser.listed(f"/issues/{FAULT['issue']}?every=1") == [4, 3, 2, 1]
    assert re.search(r"id=(\w+)[^>]*>Newer", browser.get(RUN))[1] == f"{3:032x}"


def test_a_run_reads_in_the_order_in_which_it_happened(tmp_path):
    turns = [{"text": text, "toolCalls": [{"name": name}]} for text, name in (("ONE", "first"), ("TWO", "second"))]
    conversation = {"history": [{"role": "user", "text": "BEFORE"}], "turns": [*turns, {"text": "ANSWER"}]}
    calls = [call("first"), call("nested"), call("second")]
    data = run(1, inputText="ASKED", outputText="ANSWER", toolCalls=calls, conversation=conversation)
    page = Browser(write(tmp_path / "f", data), None).get(RUN)
    shown = re.findall(r">(BEFORE|ASKED|ONE|TWO|ANSWER|first|nested|second)<", page)
    assert shown == ["BEFORE", "ASKED", "ONE", "first", "TWO", "nested", "second", "ANSWER"]


def test_two_reviewers_never_overwrite_each_other_in_silence(browser, tmp_path):
    def expected():
        return json.loads((tmp_path / f"cases/{1:032x}.json").read_text())["expected"]

    first, second = browser.get(RUN), browser.get(RUN)
    assert browser.save(first, output="Write to\r\n<EMAIL_1>", contains="a\r\n\r\nb").status_code == 303
    refused = browser.save(second, output="MINE")
    assert refused.status_code == 409 and "user1@example.com" in refused.text and ">MINE</textarea>" in refused.text
    assert (expected()["output"], expected()["contains"]) == ("Write to\nuser1@example.com", ["a", "b"])
    assert browser.save(refused.text, output="MINE").status_code == 303
    assert expected()["output"] == "MINE"
    assert "case saved" in browser.get("/issues/all")


def test_a_save_keeps_what_was_edited_by_hand_and_a_broken_file(browser, tmp_path):
    browser.save(browser.get(RUN))
    path = tmp_path / f"cases/{1:032x}.json"
    edited = {"output": {"id": 7}, "contains": [], "tool_calls": ["refund"], "note": ""}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"expected": edited}))
    browser.save(browser.get(RUN), output='{"id":7}', note="Seen")
    assert json.loads(path.read_text())["expected"] == edited | {"note": "Seen"}
    page = browser.get(RUN)
    path.write_text("{")
    refused = browser.save(page, note="KEPT")
    assert (refused.status_code, path.read_text()) == (422, "{") and "KEPT" in refused.text


def test_each_dead_end_says_what_to_do(tmp_path):
    browser = Browser(tmp_path, None)
    assert "No records yet" in browser.get("/") and "agent_capture.install(" in browser.get("/issues/all")
    path = write(tmp_path / "f.jsonl", run(2, content="omitted", inputText="RAW"))
    assert "No issues" in browser.get("/") and "redactor=" in browser.get("/")
    assert "RAW" not in browser.get(f"/run?id={2:032x}") + browser.get("/issues/all")
    append(path, run(1), "not a record")
    assert "--cases DIR" in browser.get(RUN) and "Unreadable lines in the source: 1" in browser.get("/")
    assert browser.client.post(_with_token(RUN)).status_code == 403
    path.write_bytes(b"\x89PNG\0\0")
    assert "binary file" in browser.get("/", 503)


def test_times_at_the_ends_of_the_calendar_are_drawn(tmp_path):
    times = ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59.999999Z"]
    path = write(tmp_path / "f", *(run(n, **FAULT, capturedAt=time) for n, time in enumerate(times, 1)))
    assert Browser(path, None).issues() == {"KeyError": 2}
