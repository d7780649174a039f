"""A real Pydantic AI agent against a scripted model: one good run, one tool error, one model error.

Then the issues of the support example, whose records it keeps in `demo-output/`. It needs the `demo` extra,
and no key or network.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

os.environ.update(PYDANTIC_AI_NO_VERSION_CHECK="1", PYDANTIC_AI_NO_BANNER="1")

from pydantic_ai import Agent, InstrumentationSettings, ModelHTTPError, ModelRetry
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from rich.console import Console

from agent_capture.demo import present, script

EXAMPLES = Path(__file__).resolve().parent
OUTPUT = EXAMPLES.parent / "demo-output"


def scripted_model(messages, info):
    scene = script.scene_for(messages[0].parts[-1].content)
    if scene.answer is None:
        raise ModelHTTPError(400, script.MODEL, script.refusal(scene))
    if len(messages) == 1:
        return ModelResponse([ToolCallPart("find_order", {"email": scene.email})])
    return ModelResponse([TextPart(scene.answer)])


def find_order(email: str) -> dict[str, str]:
    """Find a customer's latest order."""
    try:
        return script.find_order(email)
    except LookupError as error:
        raise ModelRetry(str(error)) from error


def support_agent(tracer_provider):
    Agent.instrument_all(InstrumentationSettings(tracer_provider=tracer_provider))
    model = FunctionModel(scripted_model, model_name=script.MODEL)
    return Agent(model, name=script.AGENT, instructions="Help with orders.", tools=[find_order]).run_sync


def show_issues(console):
    """Let customers chat with the support example, list what went wrong, and say how to review it."""
    console.rule("[bold]Next: a support chat with seven bugs, and its issues", align="left", style="none")
    captures, cases = (os.path.relpath(OUTPUT / name) for name in ("captures", "cases"))
    shutil.rmtree(captures, ignore_errors=True)
    OUTPUT.mkdir(exist_ok=True)
    # The shell's own settings must not send made-up runs to a real store or endpoint.
    unwanted = ("OTEL_", "RELEASE", "FRAMEWORK")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
    serve = [sys.executable, EXAMPLES / "support_chat" / "serve.py"]
    subprocess.run(serve, cwd=OUTPUT, env=environment, stdout=subprocess.DEVNULL, check=True)

    console.out(f"\n  agent-capture issues {captures}\n", style="cyan", highlight=False)
    subprocess.run([sys.executable, "-m", "agent_capture", "issues", captures], check=True)
    program = os.path.relpath(Path(sys.executable).with_name("agent-capture"))
    console.out("\nTo read these runs in your browser, and save one as a test:")
    console.out(f"\n  {program} view {captures} --cases {cases}\n", style="cyan", highlight=False)


if __name__ == "__main__":
    console = Console()
    present("a Pydantic AI agent", support_agent, console)
    show_issues(console)
