"""Reading case files."""

import json

import pytest

from agent_capture.evals import CaseError, load_cases
from tests.evals.samples import RECORD_ID, record, write_case

HISTORY = [
    {"role": "user", "text": "Where is A-1?"},
    {"role": "assistant", "toolCalls": [{"name": "find it", "arguments": {"id": 1}, "result": {"at": "home"}}]},
    {"role": "assistant", "text": "At home."},
]


def test_a_case_has_its_input_and_history(case):
    loaded = case(record(conversation={"history": HISTORY}))
    request = {"id": "call_1", "type": "function", "function": {"name": "find_it", "arguments": '{"id":1}'}}
    assert (loaded.id, loaded.input) == (RECORD_ID, "Refund order A-1")
    loaded.history.clear()
    assert loaded.history == [
        {"role": "user", "content": "Where is A-1?"},
        {"role": "assistant", "content": None, "tool_calls": [request]},
        {"role": "tool", "tool_call_id": "call_1", "content": '{"at":"home"}'},
        {"role": "assistant", "content": "At home."},
    ]
    assert [message["role"] for message in loaded.history_for("anthropic")] == ["user", "assistant"] * 2
    with pytest.raises(ValueError, match="choose from pydantic-ai"):
        loaded.history_for("unknown")


def test_a_folder_is_read_with_its_subfolders_and_without_hidden_files(tmp_path):
    write_case(tmp_path, record(id="b"))
    write_case(tmp_path / "a", record(id="inner"))
    (tmp_path / "._b.json").write_bytes(b"\0")
    assert [each.id for each in load_cases(str(tmp_path))] == ["inner", "b"]
    with pytest.raises(CaseError, match="there is no case in"):
        load_cases(tmp_path / "missing")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_an_editor_saved_it(tmp_path, encoding):
    path = write_case(tmp_path, record(inputText="Größe?"))
    text = json.dumps(json.loads(path.read_text()), indent=1, ensure_ascii=False)
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert load_cases(path)[0].input == "Größe?"


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"expected": {"contain": "x"}}, "unknown field `contain`"),
        ({"expected": {"contains": 7}}, r"\$.expected.contains"),
        ({"tools": [{"name": "refund", "args": {}, "result": 1}]}, "unknown field `args`"),
        ({"tools": [{"name": "refund"}]}, "needs a 'result' or an 'error'"),
        ({"record": {"id": "x"}}, "capturedAt"),
    ],
)
def test_a_mistake_is_named_with_its_file(case, parts, cause):
    with pytest.raises(CaseError, match=f"{RECORD_ID}.json: .*{cause}"):
        case(**parts)
