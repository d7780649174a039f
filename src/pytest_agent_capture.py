"""The pytest plug-in of otel-agent-capture: the `agent_cases` mark and the `agent_case` fixture.

pytest loads this in every project that has the package installed. So it stands outside the package, and imports
nothing of it until a test asks for cases.
"""

from __future__ import annotations

from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from agent_capture.evals import AgentCase

_USAGE = 'mark the test with @pytest.mark.agent_cases("folder"), and give it the parameter agent_case'


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    # pytest compiles anew, to rewrite its asserts, each package that comes with a plug-in. Ours needs none of that,
    # and a project that imports it would lose 0.7 s on each run without a cache.
    getattr(pluginmanager.rewrite_hook, "_must_rewrite", set()).discard("agent_capture")
    parser.getgroup("agent-capture").addoption(
        "--agent-cases-reproduce",
        action="store_true",
        help="pass only the agent cases that still fail, to prove before a fix that they catch their bug",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "agent_cases(path): run the test once for each case file under path")
    if config.getoption("agent_cases_reproduce"):
        config.pluginmanager.register(_Reproduce())


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """Run a marked test once for each case file under its mark's paths."""
    mark = metafunc.definition.get_closest_marker("agent_cases")
    if mark is None:
        return
    paths = [*mark.args, *mark.kwargs.values()]
    has_own_mark = mark in metafunc.definition.own_markers
    if "agent_case" not in metafunc.fixturenames and not has_own_mark:
        return
    if "agent_case" not in metafunc.fixturenames or not paths:
        pytest.fail(f"{metafunc.definition.name}: {_USAGE}", pytrace=False)

    from agent_capture.evals.cases import CaseError, case_files

    try:
        files = [file for path in paths for file in case_files(metafunc.definition.path.parent / path)]
    except CaseError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    # Each file is read by its own test, so that a broken one fails alone.
    metafunc.parametrize("agent_case", files, ids=[file.stem for file in files], indirect=True)


@pytest.fixture
def agent_case(request: pytest.FixtureRequest) -> AgentCase:
    """One production run to replay, from the path in the test's `agent_cases` mark."""
    from agent_capture.evals import AgentCase, CaseError

    if not hasattr(request, "param"):
        pytest.fail(_USAGE, pytrace=False)
    try:
        return AgentCase(Path(request.param))
    except CaseError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


class _Reproduce:
    """Inverts the outcome of each case, for `--agent-cases-reproduce`: it passes if it fails as its original did."""

    # The older form of wrapper, which every pytest since 7 takes.
    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        case = getattr(item, "funcargs", {}).get("agent_case")
        if case is None or report.when != "call" or report.skipped:
            return

        from agent_capture.evals.replay.verdict import why_not_reproduced

        error = call.excinfo.value if call.excinfo else None
        is_assertion = isinstance(error, (AssertionError, pytest.fail.Exception))
        reason = why_not_reproduced(case, error, is_assertion)
        if reason is None:
            report.outcome, report.longrepr = "passed", None
        else:
            details = f"\n\n{report.longreprtext}" if error else ""
            report.outcome, report.longrepr = "failed", f"Not reproduced: {reason}.{details}"
