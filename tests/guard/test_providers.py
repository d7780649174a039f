"""An `install()` that names no provider covers them all."""

import logging

import pytest
from opentelemetry.sdk.trace import TracerProvider

import agent_capture
from agent_capture.sdk import logs, patches, providers, vendors
from tests.support import runs
from tests.support.pipeline import Pipeline
from tests.support.runs import SECRET


@pytest.fixture
def install_everywhere(monkeypatch):
    monkeypatch.setattr(providers, "followers", type(providers.followers)())
    processors = []
    yield lambda: processors.append(agent_capture.install()) or processors[-1]
    for processor in processors:
        processor.shutdown()


def test_providers_tracers_and_spans_that_were_there_before_are_guarded(install_everywhere):
    pipeline = Pipeline(guarded=False)
    tracer, logger = pipeline.tracer(), pipeline.logger()
    with runs.chat(tracer):
        processor = install_everywhere()
    runs.run(tracer)
    logger.emit(event_name="gen_ai.choice", body=SECRET)
    pipeline.assert_no_leak(SECRET)
    assert (len(pipeline.spans()), len(pipeline.logs()), processor.stats.runs_seen) == (4, 1, 1)


def test_a_run_that_was_open_before_covers_its_later_children(install_everywhere):
    pipeline = Pipeline(guarded=False)
    with runs.agent(pipeline.tracer()):
        install_everywhere()
        pipeline.tracer().start_span("query", attributes={"text": SECRET}).end()
    pipeline.assert_no_leak(SECRET)


def test_later_providers_are_guarded_even_after_shutdown(install_everywhere):
    install_everywhere().shutdown()
    pipeline = Pipeline(guarded=False)
    runs.run(pipeline.tracer())
    pipeline.logger().emit(event_name="gen_ai.choice", body=SECRET)
    pipeline.assert_no_leak(SECRET)


def test_a_set_up_with_providers_of_its_own_leaves_others_alone():
    Pipeline()
    other = Pipeline(guarded=False)
    runs.run(other.tracer())
    assert SECRET.encode() in other.wire_bytes()


def test_our_own_private_logger_provider_is_not_guarded(install_everywhere):
    provider, exporter = logs.private_logger_provider(shutdown_on_exit=False), logs.InMemoryLogRecordExporter()
    provider.add_log_record_processor(logs.SimpleLogRecordProcessor(exporter))
    install_everywhere()
    provider.get_logger("app").emit(event_name="gen_ai.choice", body=SECRET)
    assert [item.log_record.body for item in exporter.get_finished_logs()] == [SECRET]


@pytest.mark.parametrize(
    ("environ", "named"),
    [
        ({"OTEL_INSTRUMENTATION_GENAI_COMPLETION_HOOK": "upload"}, ["OTEL_INSTRUMENTATION_GENAI_COMPLETION_HOOK"]),
        ({"LANGSMITH_TRACING": "true"}, ["LANGSMITH_TRACING"]),
        ({"LANGSMITH_TRACING": "true", "LANGSMITH_TRACING_MODE": "otel"}, []),
        ({"LANGSMITH_TRACING": "false"}, []),
    ],
)
def test_an_upload_that_goes_round_the_guard_is_named(environ, named):
    assert list(vendors.open_bypasses(environ)) == named


def test_a_set_up_warns_of_such_an_upload(monkeypatch, caplog):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_COMPLETION_HOOK", "upload")
    with caplog.at_level(logging.WARNING, "agent_capture"):
        agent_capture.install(
            TracerProvider(shutdown_on_exit=False), Pipeline(guarded=False).logger_provider
        ).shutdown()
    assert "COMPLETION_HOOK is set, and the guard cannot stop it" in caplog.text


def test_the_guards_patches_all_find_their_place_in_this_sdk(install_everywhere):
    install_everywhere().shutdown()
    lasting = [patch for patch in patches.ALL if patch.lasting and patch.target.startswith("opentelemetry")]
    missing = {patch for patch in lasting if not patch.is_applied}
    # Each SDK needs one of these two ways to hear of a span's end.
    assert missing in ({patches.END}, set(patches.ON_ENDINGS))
