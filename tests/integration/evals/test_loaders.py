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
    call(arguments=None, result=None, error=True),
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
