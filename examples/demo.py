"""A real Pydantic AI agent against a scripted model: one good run, one tool error, one model error.

It needs the `demo` extra, and no key or network.
"""

import argparse
import os

os.environ.update(PYDANTIC_AI_NO_VERSION_CHECK="1", PYDANTIC_AI_NO_BANNER="1")

from pydantic_ai import Agent, InstrumentationSettings, ModelHTTPError, ModelRetry
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from rich.console import Console

from agent_capture.demo import present, script

# Rich's own template fetches a font from the web.
SVG = """\
<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}">
<style>
text {{ font: {char_height}px Menlo, "DejaVu Sans Mono", Consolas, monospace }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}{matrix}</g>
</svg>
"""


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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--svg", metavar="FILE", help="also save the output as a picture")
    picture = parser.parse_args().svg
    console = Console(record=True, width=120) if picture else Console()
    present("a Pydantic AI agent", support_agent, console)
    if picture:
        console.save_svg(picture, title="make demo", code_format=SVG, unique_id="demo")
