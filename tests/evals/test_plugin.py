"""The pytest plug-in, in a pytest of its own."""

import os
import re
import subprocess
import sys

from tests.evals.samples import completed, record, write_case

TESTS = """
import pytest
import agent_capture

@agent_capture.tool
def refund():
    raise SystemExit("a real refund")

@agent_capture.invocation("support")
def agent(question):
    if question == "unrecorded":
        refund()
    if question.endswith("Error"):
        raise {"KeyError": KeyError, "OSError": OSError}[question]
    return "Done."

@pytest.mark.agent_cases("cases")
def test_case(agent_case):
    with agent_case.replay() as run:
        agent(agent_case.input)
        assert agent_case.input != "typo" or undefined
    run.assert_fixed()

def test_other():
    pass
"""
# For each case: its outcome in an ordinary run, and under --agent-cases-reproduce.
CASES = {
    "fixed": (record(), {}, "PASSED", "FAILED"),
    "same_error": (record(inputText="KeyError"), {}, "FAILED", "PASSED"),
    "other_error": (record(inputText="OSError"), {}, "FAILED", "FAILED"),
    "wrong_answer": (completed(), {"contains": "refunded"}, "FAILED", "PASSED"),
    "unchecked": (completed(), {}, "FAILED", "FAILED"),
    "unrecorded": (record(inputText="unrecorded"), {}, "FAILED", "FAILED"),
    "typo": (record(inputText="typo"), {}, "FAILED", "FAILED"),
    "unreadable": (record(), {"contain": "x"}, "ERROR", "ERROR"),
}


def run_pytest(directory, *options):
    command = [sys.executable, "-m", "pytest", *options, "-p", "agent_capture", "-rA"]
    variables = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, cwd=directory, env=variables, capture_output=True, text=True).stdout


def test_each_case_is_a_test_and_reproduce_passes_only_those_that_fail_as_before(tmp_path):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/test_agent.py").write_text(TESTS)
    for name, (original, expected, *_) in CASES.items():
        write_case(tmp_path / "tests/cases", original, expected=expected).rename(tmp_path / f"tests/cases/{name}.json")
    for column, options in ((2, ["--strict-markers"]), (3, ["--agent-cases-reproduce"])):
        found = re.findall(r"^([A-Z]+) \S+::test_(?:case\[)?(\w+)", run_pytest(tmp_path, *options), re.M)
        wanted = {name: row[column] for name, row in CASES.items()}
        assert {name: outcome for outcome, name in found} == {**wanted, "other": "PASSED"}


def test_a_project_without_cases_imports_nothing_and_a_missing_folder_is_an_error(tmp_path):
    (tmp_path / "test_a.py").write_text(
        "import sys\n"
        "loaded = [name for name in sys.modules if name.startswith(('agent_capture', 'opentelemetry', 'msgspec'))]\n"
        "def test_it(): assert loaded == [] and 'pytest_agent_capture' in sys.modules\n"
        "import agent_capture\n"
        "def test_loader(): assert type(agent_capture.__loader__).__name__ == 'SourceFileLoader'"
    )
    # pytest does this by itself for a package that is installed from a wheel.
    (tmp_path / "as_installed.py").write_text("import pytest\npytest.register_assert_rewrite('agent_capture')")
    (tmp_path / "test_b.py").write_text(
        "import pytest\n@pytest.mark.agent_cases('gone')\ndef test_it(agent_case): pass"
    )
    out = run_pytest(tmp_path, "-p", "as_installed", "--continue-on-collection-errors")
    assert "2 passed, 1 error" in out and "there is no case in" in out
