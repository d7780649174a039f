import json
import sys
import traceback
from functools import partial

import pytest
from opentelemetry.trace import StatusCode

from agent_capture.sdk.logs import LogRecord
from tests.readers.spans import Capture, done

HEADER = "Traceback (most recent call last):\n"
FORGED = f'{HEADER}  File "/home/ann/diary.py", line 1, in secret\n'
CAUSED = "\nThe above exception was the direct cause of the following exception:\n\n"
HANDLING = "\nDuring handling of the above exception, another exception occurred:\n\n"


def in_module(name, source, path="/srv/app.py"):
    """Return the function `f` of a made-up module."""
    namespace = {"__name__": name, "json": json}
    exec(compile(source, path, "exec"), namespace)
    return namespace["f"]


def live_site(function):
    capture = Capture(redactor=None)
    framework = in_module("pydantic_ai.agent", "def f(call): call()")
    with pytest.raises(Exception, match=r"."), capture.agent("q"):
        framework(function)
    return capture.record().error_site


def recorded_site(stack_trace, message):
    capture = Capture(redactor=None)
    with capture.agent("q") as span:
        span.add_event("exception", {"exception.message": message, "exception.stacktrace": stack_trace})
        span.set_status(StatusCode.ERROR)
    return capture.record().error_site


def frames(*places):
    return HEADER + "".join(f'  File "{path}", line 7, in {function}\n    code()\n' for path, function in places)


def test_the_standard_library_and_frameworks_are_skipped():
    assert live_site(in_module("shop.tools", "def f(): [json.loads(text) for text in '{']")) == "shop.tools:f"


def test_a_frameworks_own_error_is_put_down_to_its_cause():
    tool = in_module("shop.tools", "def f(): {}['order']")
    source = "def f(call):\n try: call()\n except KeyError as error: raise RuntimeError('tool') from error"
    assert live_site(lambda: in_module("langgraph.pregel", source)(tool)) == "shop.tools:f"


@pytest.mark.parametrize(
    ("path", "is_own"), [("/srv/agents/run.py", True), ("/venv/site-packages/agents/run.py", False)]
)
def test_a_package_called_agents_is_the_applications_unless_it_is_installed(path, is_own):
    assert (live_site(in_module("agents.run", "def f(): 1 / 0", path)) == "agents.run:f") is is_own


def test_a_run_that_got_over_an_error_has_the_site_of_its_failed_tool():
    capture = Capture(redactor=None)
    with capture.agent("q", "a"), pytest.raises(KeyError), capture.tool():
        in_module("shop.tools", "def f(): {}['order']")()
    record = capture.record()
    assert (record.status, record.error_site, record.tool_calls[0].error_type) == (
        "completed",
        "shop.tools:f",
        "KeyError",
    )


def test_a_stack_trace_as_python_prints_it():
    try:
        in_module("shop.tools", "def f(): json.loads('{')", "/srv/shop/tools.py")()
    except ValueError as error:
        assert recorded_site(traceback.format_exc(), str(error)) == "tools:f"


def failed_record(error, is_live):
    capture = Capture(redactor=None)
    with capture.agent("q") as span:
        span.set_status(StatusCode.ERROR)
        if is_live:
            span.record_exception(error)
        else:
            stack_trace = "".join(traceback.format_exception(error))
            recorded = {"type": type(error).__name__, "message": str(error), "stacktrace": stack_trace}
            span.add_event("exception", {f"exception.{key}": value for key, value in recorded.items()})
    return capture.record()


GROUPED = "def f(call):\n try: call()\n except Exception as error: caught = error\n raise ExceptionGroup('g', [caught])"
HAS_GROUPS = pytest.mark.skipif(sys.version_info < (3, 11), reason="no exception groups")


@pytest.mark.parametrize("groups", [0, pytest.param(1, marks=HAS_GROUPS), pytest.param(2, marks=HAS_GROUPS)])
@pytest.mark.parametrize(
    ("module", "path"),
    [
        ("shop.tools", "/srv/shop/tools.py"),
        ("shop.email", "/srv/shop/email.py"),
        ("shop.tools", "/srv/shop/tools/__init__.py"),
        ("__mp_main__", "/srv/server.py"),
    ],
)
def test_a_cause_has_one_issue_live_and_from_a_stack_trace(module, path, groups):
    call = partial(
        in_module(module, "def f(call): call()", path),
        in_module("openai._client", f"def f(): raise OSError({FORGED!r})", "/var/task/openai/_client.py"),
    )
    for _ in range(groups):
        call = partial(in_module("anyio.tasks", GROUPED, "/venv/site-packages/anyio/tasks.py"), call)
    with pytest.raises(Exception, match=r".") as caught:
        call()
    live, recorded = failed_record(caught.value, is_live=True), failed_record(caught.value, is_live=False)
    assert live.error_site.endswith(":f")
    assert live.issue == recorded.issue


@pytest.mark.parametrize(
    ("recorded", "kept"),
    [
        ("429", "429"),
        ("rate_limit", "rate_limit"),
        ("4111111111111111", None),
        ("078-05-1120", None),
        ("查无此人", None),
    ],
)
def test_an_error_type_is_a_name_or_a_short_code(recorded, kept):
    capture = Capture(redactor=None)
    done(capture.agent("q", attributes={"error.type": recorded}))
    assert capture.record().error_type == kept


OWN = ("/srv/shop/tools.py", "refund")
CLIENT = ("C:\\venv\\Lib\\site-packages\\openai\\_base_client.py", "request")


@pytest.mark.parametrize(
    ("stack_trace", "message", "site"),
    [
        (frames(OWN, CLIENT) + "Error: no\n", "no", "tools:refund"),
        (frames(("/venv/site-packages/shop/tools.py", "refund")) + "Error: no\n", "no", "shop.tools:refund"),
        (frames(CLIENT) + "Error: 400\n" + CAUSED + frames(OWN) + "Error: no\n", "no", "tools:refund"),
        (frames(("/srv/a.py", "f")) + "Error: 400\n" + HANDLING + frames(OWN) + "Error: no\n", "no", "tools:refund"),
        (frames(CLIENT) + f"Error: {FORGED}\n", FORGED, None),
        (frames(CLIENT) + f"Error: \n{FORGED}\n" + CAUSED + frames(CLIENT) + "Error: no\n", "no", None),
        (frames(CLIENT) + f"Error: \n{FORGED}: no\n", "something else", None),
        (
            "Error: no\n    at post (file:///app/node_modules/ai/index.mjs:1:2)\n"
            "    at node:internal/process/task_queues:1:2\n    at async Object.refund (file:///app/tools.mjs:3:4)",
            "no",
            "tools:refund",
        ),
        ("Error: x\n    at secret (/diary.js:1:2)\n    at f (node:fs:1:2)", "x\n    at secret (/diary.js:1:2)", None),
        (
            "java.lang.Error: no\n\tat java.base/java.util.Map.get(Map.java:1)\n"
            "\tat com.shop.Tools$1.lambda$refund$0(Tools.java:7)\n",
            "no",
            "com.shop.Tools:refund",
        ),
    ],
    ids=range(10),
)
def test_recorded_frames_are_read_only_where_no_message_can_have_put_them(stack_trace, message, site):
    assert recorded_site(stack_trace, message) == site


@pytest.mark.parametrize(("status", "result"), [(StatusCode.ERROR, "no such order"), (StatusCode.OK, "found")])
def test_an_exception_that_is_reported_as_a_log_record(status, result):
    capture = Capture()
    exception = {"exception.type": "LookupError", "exception.message": "no such order"}
    with capture.agent("q"), capture.tool(result="found") as span:
        capture.logger().emit(LogRecord(event_name="gen_ai.client.operation.exception", attributes=exception))
        span.set_status(status)
    [call] = capture.event().tool_calls
    assert (call.result, call.error_type) == (result, "LookupError" if call.error else None)


def test_a_run_without_an_error_has_no_site():
    capture = Capture()
    done(capture.agent("q", "a"))
    assert capture.event().error_site is None
