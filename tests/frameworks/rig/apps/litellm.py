"""The hand-written loop, on LiteLLM with its `otel` callback."""

import asyncio
import os
import time
from functools import partial

import litellm
from litellm.integrations.otel.logger import OpenTelemetryV2
from opentelemetry import trace

from ..casts import API_KEY
from .openai_loop import loop

SECOND_VERSION = "LITELLM_OTEL_V2" in os.environ


def instrument():
    litellm.telemetry = False
    litellm.callbacks = [OpenTelemetryV2(tracer_provider=trace.get_tracer_provider()) if SECOND_VERSION else "otel"]


def wait_for_spans():
    """The callback runs on a thread of LiteLLM's, after the call has returned."""
    time.sleep(0.5)


def run(scene):
    create = _complete_async if SECOND_VERSION or scene.streams else litellm.completion
    return loop(scene, partial(create, api_base=scene.model.base_url, api_key=API_KEY, max_retries=0))


def _complete_async(**request):
    """The second version traces only `acompletion`, and the first puts a blocking stream in a trace of its own."""

    async def complete():
        try:
            reply = await litellm.acompletion(**request)
            return [chunk async for chunk in reply] if request.get("stream") else reply
        finally:
            await asyncio.sleep(0.3)

    return asyncio.run(complete())
