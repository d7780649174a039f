"""Each tool's own loader reads our export, and gets back the very text that was captured."""

import json

import pytest

from agent_capture.cli import main
from tests.cli.samples import AWKWARD_TEXT, call, record, write

# Loaders may take a text for a file name, JSON, a number or a link.
TEXTS = [
    AWKWARD_TEXT,
    "records.jsonl",
    '[{"role": "system", "content": "x"}]',
    "1e3",
    "null",
    "data:image/png;base64,AA==",
]
CALLS = [
    call(result={"state": "shipped"}),
    call(arguments="7", result=[1]),
    call(arguments=None, result=None),
]
RECORDS = [record(f"r{n}", inputText=text, outputText=text, toolCalls=CALLS) for n, text in enumerate(TEXTS)]
RECORDS.append(record("failed", status="failed", errorType="KeyError", outputText="", toolCalls=[]))
IDS, INPUTS = ([each[key] for each in RECORDS] for key in ("id", "inputText"))


@pytest.fixture(params=[False, True], ids=["inputs", "expected"])
def expected(request):
    return request.param


@pytest.fixture
def answers(expected):
    return [*TEXTS, None] if expected else [None] * len(RECORDS)


@pytest.fixture
def export(tmp_path, expected):
    def run(name, file):
        source = write(tmp_path / "records.jsonl", *RECORDS, *RECORDS)
        with pytest.raises(SystemExit) as ending:
            main(["export", str(source), "-f", name, "-o", str(tmp_path / file), *["--expected"] * expected])
        assert ending.value.code == 0
        return tmp_path / file

    return run


@pytest.mark.parametrize("file", ["cases.json", "cases.yaml"])
def test_pydantic_evals(export, answers, file):
    from pydantic_evals import Dataset
    from pydantic_evals.evaluators import EqualsExpected

    dataset = Dataset[str, str, dict].from_file(export("pydantic-evals", file))
    cases = dataset.cases
    assert [(c.name, c.inputs, c.expected_output) for c in cases] == list(zip(IDS, INPUTS, answers, strict=True))
    assert (cases[0].metadata["tool_calls"], cases[-1].metadata["error_type"]) == (CALLS, "KeyError")
    dataset.add_evaluator(EqualsExpected())
    report = dataset.evaluate_sync(lambda text: text, progress=False)
    verdicts = [assertion.value for case in report.cases for assertion in case.assertions.values()]
    assert not report.failures and verdicts == [True for answer in answers if answer]


def test_adk(export, answers, expected):
    from google.adk.evaluation.eval_case import get_all_tool_calls, get_all_tool_responses
    from google.adk.evaluation.local_eval_sets_manager import load_eval_set_from_file

    eval_set = load_eval_set_from_file(str(export("adk", "last week.evalset.json")), "unused")
    turns = [case.conversation[0] for case in eval_set.eval_cases]
    assert (eval_set.eval_set_id, [case.eval_id for case in eval_set.eval_cases]) == ("last_week", IDS)
    assert [turn.user_content.parts[0].text for turn in turns] == INPUTS
    assert [turn.final_response and turn.final_response.parts[0].text for turn in turns] == answers
    steps = turns[0].intermediate_data
    assert [each.args for each in get_all_tool_calls(steps)] == [{"id": 7}, {"input": "7"}, {}] * expected
    responses = [each.response for each in get_all_tool_responses(steps)]
    assert responses == [{"state": "shipped"}, {"result": [1]}, {}] * expected


@pytest.mark.parametrize("file", ["cases.jsonl", "cases.json"])
def test_inspect(export, answers, file):
    from inspect_ai.dataset import json_dataset

    samples = list(json_dataset(str(export("inspect", file))))
    assert [(s.id, s.input, s.target or None) for s in samples] == list(zip(IDS, INPUTS, answers, strict=True))
    assert samples[0].metadata["tool_calls"] == CALLS


def test_openai(export, answers):
    from openai.types.chat import ChatCompletionMessageParam
    from pydantic import TypeAdapter

    adapter = TypeAdapter(list[ChatCompletionMessageParam])
    lines = export("openai", "cases.jsonl").read_text(encoding="utf-8").splitlines()
    chats = [adapter.validate_python(json.loads(line)["messages"]) for line in lines]
    assert [chat[0] for chat in chats] == [{"role": "user", "content": text} for text in INPUTS]
    assert [chat[-1]["content"] if chat[1:] else None for chat in chats] == answers
    # Tool calls are checked only as they are iterated.
    requested = [each["id"] for message in chats[0] for each in message.get("tool_calls", ())]
    assert requested == [message["tool_call_id"] for message in chats[0] if message["role"] == "tool"]


# History, and adding to a file that the tool itself has saved

HISTORY = [
    {"role": "assistant", "text": "Hello."},
    {"role": "user", "text": "Where is order 7?"},
    {"role": "assistant", "toolCalls": [{"name": "find_order", "arguments": {"id": 7}, "result": "packed"}]},
    {"role": "assistant", "text": "Packed."},
]


@pytest.fixture
def export_follow_up(tmp_path):
    def run(name, file, record_id="first"):
        follow_up = record(record_id, inputText="Cancel it.", historyLength=1, conversation={"history": HISTORY})
        with pytest.raises(SystemExit) as ending:
            main(["export", str(write(tmp_path / "f", follow_up)), "-f", name, "-o", str(tmp_path / file)])
        assert ending.value.code == 0
        return tmp_path / file

    return run


@pytest.mark.parametrize("file", ["cases.json", "cases.yaml"])
def test_pydantic_evals_with_history(export_follow_up, file):
    from pydantic_ai.messages import ModelMessage
    from pydantic_evals import Dataset
    from pydantic_evals.evaluators import EqualsExpected
    from typing_extensions import TypedDict

    class FollowUp(TypedDict):
        user_prompt: str
        message_history: list[ModelMessage]

    path = export_follow_up("pydantic-evals", file)
    dataset = Dataset[str | FollowUp, str, dict].from_file(path)
    dataset.cases[0].expected_output = "Cancelled.\n\n"
    dataset.add_evaluator(EqualsExpected())
    dataset.to_file(path)
    merged = Dataset[str | FollowUp, str, dict].from_file(export_follow_up("pydantic-evals", file, "second"))
    assert (merged.cases[0], merged.evaluators) == (dataset.cases[0], dataset.evaluators)
    inputs = merged.cases[1].inputs
    kinds = [part.part_kind for message in inputs["message_history"] for part in message.parts]
    assert (inputs["user_prompt"], kinds) == ("Cancel it.", ["text", "user-prompt", "tool-call", "tool-return", "text"])


@pytest.mark.parametrize("by_alias", [False, True])
def test_adk_with_history(export_follow_up, by_alias):
    from google.adk.evaluation.local_eval_sets_manager import load_eval_set_from_file

    path = export_follow_up("adk", "a.evalset.json")
    path.write_text(load_eval_set_from_file(str(path), "a").model_dump_json(indent=2, by_alias=by_alias))
    first, second = load_eval_set_from_file(str(export_follow_up("adk", path.name, "second")), "a").eval_cases
    earlier, new = second.conversation
    assert (first.eval_id, new.user_content.parts[0].text, new.final_response) == ("first", "Cancel it.", None)
    assert (earlier.final_response.parts[0].text, earlier.intermediate_data.tool_uses[0].args) == ("Packed.", {"id": 7})


def test_inspect_with_history(export_follow_up):
    from inspect_ai.dataset import json_dataset

    [sample] = json_dataset(str(export_follow_up("inspect", "cases.jsonl")))
    texts = [message.text for message in sample.input]
    assert texts == ["Hello.", "Where is order 7?", "", "packed", "Packed.", "Cancel it."]
    assert sample.input[2].tool_calls[0].id == sample.input[3].tool_call_id
