"""Plays a set-up's scenarios, inside its framework's environment."""

import asyncio
import contextlib
import contextvars
import importlib
import inspect

from opentelemetry import trace

from .mock_model import MockModel
from .scenes import SEQUENCES, Abandoned, Scene

WEB_SCOPE = "example.web"


class Stage:
    """Needs the global providers to be set."""

    def __init__(self, setup):
        self.cast, self.model = setup.cast, MockModel()
        self.has_requests = setup.has_requests
        self.app = importlib.import_module(f".apps.{setup.app}", __package__)
        self.app.instrument(**setup.options)

    def play(self, scenario):
        """Returns the expected events. A context that a framework leaves attached ends with the scenario."""
        memory = {}
        scenes = (Scene(name, self.cast, self.model, memory) for name in SEQUENCES.get(scenario, [scenario]))
        served = self.has_requests and scenario in ("model_error", "late_error", "parallel_stream", "cancelled")
        expected = contextvars.copy_context().run(
            lambda: [run for scene in scenes for run in self._play(scene, served)]
        )
        if hasattr(self.app, "wait_for_spans"):
            self.app.wait_for_spans()
        return expected

    def _play(self, scene, served):
        try:
            with request() if served else contextlib.nullcontext():
                answer = self.app.run(scene)
                if inspect.iscoroutine(answer):
                    answer = asyncio.run(_supervise(answer, scene))
        except Exception as error:
            return [*scene.earlier_runs, scene.expected(None, error)]
        return [*scene.earlier_runs, scene.expected(answer, None)]


def request():
    attributes = {"http.request.method": "POST", "http.route": "/chat", "url.path": "/chat", "url.scheme": "http"}
    tracer = trace.get_tracer(WEB_SCOPE)
    return tracer.start_as_current_span("POST /chat", kind=trace.SpanKind.SERVER, attributes=attributes)


async def _supervise(run, scene):
    if scene.name != "cancelled":
        with contextlib.suppress(Abandoned):
            return await run
        return None
    task = asyncio.create_task(run)
    while not scene.model.silent.is_set():
        assert not task.done(), f"the run ended too early: {task}"
        await asyncio.sleep(0.01)
    return await asyncio.wait_for(task, 0.01)
