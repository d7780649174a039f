"""A reviewer's morning, by keyboard, with the real command and a real browser."""

import os
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

MARKUP = "<img src=x onerror=alert(1)>"
AGENT = """
import os
import agent_capture

@agent_capture.invocation("support")
def support(question):
    support.run_id = agent_capture.current_run_id()
    return "Refunds take 5 days." if os.environ.get("FIXED") else "No idea."
"""
SERVE = """
import sys
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
import agent_capture
from agent import support

trace.set_tracer_provider(TracerProvider())
agent_capture.install(rule="suspicious", hold="1h", redactor="mask", store=agent_capture.LocalCaptureStore("captures"))
for question in sys.argv[1:]:
    support(question)
    agent_capture.feedback(support.run_id, good=False, comment="Useless")
"""
TEST = """
import pytest
from agent import support

@pytest.mark.agent_cases("cases")
def test_cases(agent_case):
    with agent_case.replay() as run:
        support(agent_case.input)
    run.assert_fixed()
"""
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture
def python(tmp_path):
    """Runs Python in a project with an agent, a server script and a test."""
    for name, code in {"agent.py": AGENT, "serve.py": SERVE, "test_agent.py": TEST}.items():
        (tmp_path / name).write_text(code)
    (tmp_path / "captures").mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}

    def run(*arguments, **variables):
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment | variables, capture_output=True, text=True)

    return run


@pytest.fixture
def address(python, tmp_path):
    command = [sys.executable, "-m", "agent_capture", "view", "captures", "--cases", "cases"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as viewer:
        yield viewer.stdout.readline().strip()
        viewer.terminate()


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=os.environ["CHROMIUM"], args=OFFLINE)


@pytest.fixture
def open_page(browser, address):
    """Opens the viewer. No page may fail, show a dialog or ask another server."""
    faults, contexts = [], []

    def new_page(**options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.type), dialog.accept()))
        page.on("request", lambda sent: sent.url.startswith(address.partition("?")[0]) or faults.append(sent.url))
        page.goto(address)
        return page

    yield new_page
    for context in contexts:
        context.close()
    assert faults == []


def follow(page, *keys):
    with page.expect_navigation():
        for key in keys:
            page.keyboard.press(key)


def test_from_an_empty_store_to_a_case_that_fails_until_the_agent_is_fixed(open_page, python):
    page = open_page()
    expect(page.get_by_role("heading", name="No records yet")).to_be_visible()
    assert python("serve.py", f"When is my refund? I am ada@example.com {MARKUP}", "Hello").stderr == ""
    expect(page.get_by_role("link", name="Bad feedback")).to_be_visible()
    page.reload()

    follow(page, "j", "Enter")
    expect(page.locator("a.row")).to_have_count(2)
    follow(page, "/", *"refund", "Enter")
    expect(page.locator("a.row")).to_have_count(1)
    follow(page, "j", "Enter")
    expect(page.get_by_text(f"When is my refund? I am <EMAIL_1> {MARKUP}")).to_be_visible()
    expect(page.get_by_text("Useless")).to_be_visible()

    colleague = open_page()
    colleague.goto(page.url)
    page.keyboard.press("e")
    page.keyboard.type("Refunds take 5 days.")
    follow(page, "Control+Enter")
    expect(page.get_by_role("status")).to_contain_text("Saved as cases")
    colleague.get_by_label("Expected answer").fill("Soon.")
    colleague.get_by_role("button", name="Save case").click()
    expect(colleague.get_by_role("alert")).to_contain_text("Refunds take 5 days.")

    assert "1 failed" in python("-m", "pytest", "-q").stdout
    assert "1 passed" in python("-m", "pytest", "-q", FIXED="1").stdout


def test_every_screen_fits_a_phone_in_both_themes(open_page, python):
    python("serve.py", "x" * 500)
    backgrounds = set()
    for scheme in ("light", "dark"):
        page = open_page(viewport={"width": 390, "height": 844}, color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        for screen in ("Issues", "Bad feedback", "support"):
            if screen != "Issues":
                follow(page, "j", "Enter")
            expect(page.locator("h1")).to_contain_text(screen)
            assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert len(backgrounds) == 2
