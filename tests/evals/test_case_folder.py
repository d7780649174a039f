"""Saving a case, as the viewer does."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_capture.evals.case_folder import CaseConflictError, read_case, save_case
from agent_capture.evals.cases import CaseError
from tests.evals.samples import RECORD_ID, record


def test_a_saved_case_has_the_record_its_tools_and_the_answer(tmp_path):
    calls = [
        {"name": "find", "arguments": {"email": "<EMAIL_1>"}, "result": {"order": 7}},
        {"name": "refund", "arguments": None, "result": "'b-7'", "error": True, "errorType": "KeyError"},
        {"name": "track", "arguments": {}, "result": {"error": "down"}, "error": True},
    ]
    assert read_case(tmp_path / "cases", RECORD_ID) is None
    saved = save_case(tmp_path / "cases", record(toolCalls=calls), {"output": "Done."}, None)
    case = json.loads(saved.path.read_text())
    assert saved == read_case(tmp_path / "cases", RECORD_ID)
    assert saved.path.name == f"{RECORD_ID}.json"
    assert case["expected"] == {"output": "Done.", "contains": [], "tool_calls": None, "note": ""}
    assert case["tools"] == [
        {"name": "find", "arguments": {"email": "user1@example.com"}, "result": {"order": 7}},
        {"name": "refund", "arguments": "*", "error": "KeyError: 'b-7'"},
        {"name": "track", "arguments": {}, "result": {"error": "down"}},
    ]


def test_saving_again_keeps_what_was_edited_by_hand(tmp_path):
    path = save_case(tmp_path, record(), {"note": "mine"}, None).path
    tools = [{"name": "find", "result": 1}]
    path.write_text(json.dumps({**json.loads(path.read_text()), "tools": tools}))
    saved = save_case(tmp_path, record(), {"contains": ["7"]}, read_case(tmp_path, RECORD_ID).version)
    assert (saved.expected.note, saved.expected.texts, json.loads(path.read_text())["tools"]) == ("mine", ["7"], tools)


def test_of_several_people_who_saw_one_version_only_one_saves(tmp_path):
    version = save_case(tmp_path, record(), {}, None).version

    def save(answer):
        try:
            return save_case(tmp_path, record(), {"output": answer}, version).expected.output
        except CaseConflictError:
            return None

    with ThreadPoolExecutor(4) as pool:
        [winner] = filter(None, pool.map(save, "abcd"))
    assert read_case(tmp_path, RECORD_ID).expected.output == winner
    with pytest.raises(CaseConflictError):
        save_case(tmp_path, record(), {"output": "I saw no file"}, None)


def test_an_id_names_no_path(tmp_path):
    saved = save_case(tmp_path / "cases", record(id="../x"), {}, None)
    assert saved.path.parent == tmp_path / "cases" and len(saved.path.stem) == 32


@pytest.mark.parametrize(
    ("original", "expected", "cause"),
    [(record(content="omitted"), {}, "structure only"), (record(), {"answer": "x"}, "unknown field `answer`")],
)
def test_what_is_no_case_is_not_saved(tmp_path, original, expected, cause):
    with pytest.raises(CaseError, match=cause):
        save_case(tmp_path, original, expected, None)
    assert list(tmp_path.iterdir()) == []
