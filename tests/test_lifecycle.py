import signal

import pytest
from opentelemetry.sdk.trace import SpanProcessor, SynchronousMultiSpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

import agent_capture
from agent_capture import CaptureSpanProcessor, lifecycle
from agent_capture.sdk.logs import BatchLogRecordProcessor, InMemoryLogRecordExporter, LoggerProvider
from tests.support import runs
from tests.support.pipeline import Pipeline
from tests.support.programs import program
from tests.support.runs import SECRET, keep_all


@pytest.mark.parametrize(
    "set_up", ["set_providers(); agent_capture.install(rule=slow)", "agent_capture.install(rule=slow); set_providers()"]
)
def test_a_plain_exit_loses_nothing(set_up):
    source = f"""
        {set_up}
        for _ in range(5):
            runs.run(tracer)
        tracer.start_span("invoke_agent open", attributes=runs.agent_attributes("open"))
    """
    assert program(source) == ["helper:completed"] * 5 + ["open:abandoned"]


def test_sigterm_as_uvicorn_raises_it_loses_nothing_and_still_ends_the_process():
    source = """
        import signal
        set_providers(); agent_capture.install(rule=slow)
        runs.run(tracer)
        assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        signal.raise_signal(signal.SIGTERM)
        print("survived")
    """
    assert program(source, -signal.SIGTERM) == ["helper:completed"]


def test_after_a_fork_each_record_arrives_once():
    source = """
        import multiprocessing, threading, warnings
        warnings.simplefilter("ignore")
        parent, forked = os.getpid(), threading.Event()
        set_providers(); agent_capture.install(rule=lambda event: os.getpid() != parent or forked.wait())
        runs.run(tracer, "queued"); runs.run(tracer, "queued")
        if os.fork() == 0:
            runs.run(tracer, "forked")
            sys.exit()
        os.wait()
        child = multiprocessing.get_context("fork").Process(target=runs.run, args=(tracer, "child"))
        child.start(); child.join()
        forked.set()
    """
    assert program(source) == [f"{name}:completed" for name in ("forked", "child", "queued", "queued")]


def test_a_pools_workers_flush_as_they_end():
    source = """
        import multiprocessing
        set_providers(); agent_capture.install()
        def work(name):
            runs.run(tracer, name)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(work, "abc")
            pool.close(); pool.join()
    """
    assert sorted(program(source)) == ["a:completed", "b:completed", "c:completed"]


def test_a_child_that_ends_by_itself_records_its_open_run_and_that_of_a_late_thread():
    source = """
        import multiprocessing, threading
        set_providers(); agent_capture.install()
        def work():
            work.span = tracer.start_span("invoke_agent open", attributes=runs.agent_attributes("open"))
            threading.Thread(target=lambda: (threading.main_thread().join(), runs.run(tracer, "late"))).start()
        child = multiprocessing.get_context("fork").Process(target=work)
        child.start(); child.join()
    """
    assert program(source) == ["late:completed", "open:abandoned"]


def test_no_signal_handler_is_installed_and_the_main_process_exits_at_once_when_it_says_so():
    source = """
        import multiprocessing, signal
        set_providers(); agent_capture.install(rule=lambda event: os.getpid() != parent or time.sleep(60))
        parent = os.getpid()
        def work():
            handlers = [signal.getsignal(number) for number in signal.valid_signals()]
            runs.run(tracer, "child")
            assert handlers == [signal.getsignal(number) for number in signal.valid_signals()]
        child = multiprocessing.get_context("fork").Process(target=work)
        child.start(); child.join()
        runs.run(tracer)
        agent_capture.lifecycle.finish = lambda: print("waited", flush=True)
        os._exit(0)
    """
    assert program(source) == ["child:completed"]


def test_the_last_shutdown_undoes_our_patches():
    source = """
        import signal
        def patched():
            return os._exit, signal.raise_signal, logs.BatchLogRecordProcessor.on_emit
        before = patched()
        set_providers(); processor = agent_capture.install()
        assert not set(patched()) & set(before)
        processor.shutdown()
        assert patched() == before
    """
    assert program(source) == []


def test_a_record_has_left_when_flush_returns():
    source = """
        set_providers(); agent_capture.install(rule=slow)
        runs.run(tracer)
        assert trace.get_tracer_provider().force_flush()
        os._exit(0)
    """
    assert program(source) == ["helper:completed"]


def test_the_counters_are_metrics():
    source = """
        from opentelemetry import metrics
        from opentelemetry.sdk.metrics import MeterProvider
        from opentelemetry.sdk.metrics.export import InMemoryMetricReader
        set_providers(); processor = agent_capture.install(rule=lambda event: 1 / len(event.input_text) > 1)
        reader = InMemoryMetricReader()
        metrics.set_meter_provider(MeterProvider([reader]))
        runs.run(tracer); runs.run(tracer, question=""); processor.force_flush()
        for scope in reader.get_metrics_data().resource_metrics[0].scope_metrics:
            for metric in scope.metrics if scope.scope.name == "agent_capture" else ():
                for point in metric.data.data_points:
                    print(f"{metric.name}{list(point.attributes.values())}={point.value}")
    """
    assert {
        "agent_capture.runs.seen[]=2",
        "agent_capture.runs.not_selected[]=1",
        "agent_capture.runs.emitted[]=0",
        "agent_capture.runs.dropped['rule_error']=1",
        "agent_capture.memory.held[]=0",
    } <= set(program(source))


def test_importing_and_installing_load_nothing_heavy():
    source = """
        agent_capture.install()
        print(*{"typer", "rich", "grpc", "agent_capture.cli", "agent_capture.debug"} & sys.modules.keys())
    """
    assert program(source) == []


@pytest.mark.parametrize("order", [1, -1])
def test_providers_may_shut_down_in_either_order(order):
    pipeline, exporter = Pipeline(), InMemoryLogRecordExporter()
    pipeline.logger_provider.add_log_record_processor(BatchLogRecordProcessor(exporter))
    runs.run(pipeline.tracer())
    for provider in [pipeline.tracer_provider, pipeline.logger_provider][::order]:
        provider.shutdown()
    assert len(exporter.get_finished_logs()) == 1


def test_after_shutdown_the_guard_stays_and_runs_are_counted():
    pipeline = Pipeline(redactor=keep_all)
    pipeline.processor.shutdown()
    runs.run(pipeline.tracer())
    pipeline.assert_no_leak(SECRET)
    stats = pipeline.stats()
    assert (len(pipeline.spans()), stats.dropped, stats.held_bytes) == (3, {"shutdown": 1}, 0)


def test_records_that_would_go_nowhere_are_counted_and_warned_about(caplog):
    provider = TracerProvider(shutdown_on_exit=False)
    processor = agent_capture.install(provider, LoggerProvider(shutdown_on_exit=False))
    runs.run(provider.get_tracer("app"))
    provider.shutdown()
    assert processor.stats.dropped == {"no_destination": 1}
    assert "no_destination" in caplog.text


def test_a_second_install_replaces_the_settings_and_captures_nothing_twice():
    pipeline = Pipeline(redactor=keep_all)
    assert agent_capture.install(pipeline.tracer_provider, rule=lambda event: True) is pipeline.processor
    runs.run(pipeline.tracer())
    assert [(record.reasons, record.content) for record in pipeline.records()] == [(("rule",), "omitted")]


def test_two_set_ups_in_one_process_keep_apart():
    first, second = Pipeline(redactor=keep_all), Pipeline()
    runs.run(first.tracer(), "first")
    runs.run(second.tracer(), "second")
    assert [(record.agent_name, record.content) for record in first.records()] == [("first", "redacted")]
    assert [(record.agent_name, record.content) for record in second.records()] == [("second", "omitted")]


@pytest.mark.parametrize("name", ["tracer_provider", "logger_provider", "rule", "sample_rate", "store", "limits"])
def test_a_bad_argument_raises_and_names_itself(name):
    pipeline = Pipeline(guarded=False)
    arguments = {"tracer_provider": pipeline.tracer_provider, "logger_provider": pipeline.logger_provider}
    with pytest.raises(TypeError, match=f"^{name} "):
        agent_capture.install(**{**arguments, name: object()})


def test_the_guard_goes_in_before_a_setting_is_judged():
    pipeline = Pipeline(guarded=False)
    with pytest.raises(ValueError, match="sample_rate"):
        agent_capture.install(pipeline.tracer_provider, pipeline.logger_provider, sample_rate=2)
    runs.run(pipeline.tracer())
    pipeline.assert_no_leak(SECRET)


def test_one_start_up_line_says_what_is_kept_and_where(caplog):
    caplog.set_level("INFO", "agent_capture")
    Pipeline(rule="failed", redactor=keep_all, sample_rate=0.05)
    assert caplog.messages == [
        "agent_capture: the guard is on; keeping runs that match failed and 5% of the other runs, "
        "with content redacted by keep_all; records go to the log pipeline"
    ]


def test_a_span_that_was_open_before_add_span_processor_is_guarded():
    pipeline = Pipeline(guarded=False)
    with runs.chat(pipeline.tracer()):
        pipeline.tracer_provider.add_span_processor(CaptureSpanProcessor(pipeline.logger_provider))
    pipeline.assert_no_leak(SECRET)


@pytest.mark.skipif(not hasattr(BatchLogRecordProcessor, "enabled"), reason="this SDK's processors cannot filter")
def test_records_that_the_log_processors_refuse_are_counted():
    class OnlyWarnings(BatchLogRecordProcessor):
        def enabled(self, *, severity_number=None, **about):
            return severity_number.value >= 13

    provider, logger_provider = TracerProvider(shutdown_on_exit=False), LoggerProvider(shutdown_on_exit=False)
    logger_provider.add_log_record_processor(OnlyWarnings(InMemoryLogRecordExporter()))
    processor = agent_capture.install(provider, logger_provider)
    runs.run(provider.get_tracer("app"))
    provider.shutdown()
    logger_provider.shutdown()
    assert processor.stats.dropped == {"filtered": 1}


def test_a_processor_inside_another_one_still_guards_and_captures():
    pipeline, wrapper = Pipeline(guarded=False), SynchronousMultiSpanProcessor()
    wrapper.add_span_processor(CaptureSpanProcessor(pipeline.logger_provider))
    pipeline.tracer_provider.add_span_processor(wrapper)
    runs.run(pipeline.tracer())
    pipeline.assert_no_leak(SECRET)
    assert [len(record.tool_calls) for record in pipeline.records()] == [1]


@pytest.mark.parametrize("sampler", [None, ALWAYS_OFF])
def test_add_span_processor_protects_from_the_first_span(sampler):
    seen = []

    class Peeker(SpanProcessor):
        def on_start(self, span, parent_context=None):
            seen.append(span.to_json())

        def force_flush(self, timeout_millis=0):
            return True

    pipeline = Pipeline(guarded=False, sampler=sampler)
    tracer = pipeline.tracer()
    pipeline.tracer_provider.add_span_processor(Peeker())
    pipeline.tracer_provider.add_span_processor(CaptureSpanProcessor(logger_provider=pipeline.logger_provider))
    pipeline.logger().emit(event_name="gen_ai.user.message", body=SECRET)
    runs.run(tracer)
    pipeline.assert_no_leak(SECRET)
    assert (len(seen), len(pipeline.records())) == (3, 1)
    assert "private words" not in "".join(seen)


def test_a_signal_handler_that_interrupts_us_under_our_lock_can_flush():
    with Pipeline() as pipeline:
        lock = pipeline.processor.engine.counters.lock
        with lock, lock:
            runs.run(pipeline.tracer())
            assert pipeline.processor.force_flush(20_000)
        assert pipeline.processor.stats.emitted == 1


def test_shutdowns_in_an_outage_share_one_grace_until_a_run_moves(monkeypatch):
    with Pipeline() as pipeline:
        engine, waited = pipeline.processor.engine, []
        with monkeypatch.context() as patch:
            patch.setattr(engine.pipeline, "begin_flush", lambda: waited.append)
            engine.begin_last_flush()(5)
            pipeline.logger_provider.shutdown()
            runs.run(pipeline.tracer())
            engine.begin_last_flush()(5)
    assert waited == [5, pytest.approx(lifecycle.LAST_CHANCE_SECONDS), 5]


def test_a_queue_that_is_draining_gets_a_further_grace(monkeypatch):
    with Pipeline() as pipeline:
        engine, waited = pipeline.processor.engine, []

        def get_one_through(timeout):
            waited.append(timeout)
            engine.counters.count_run(None)

        with monkeypatch.context() as patch:
            patch.setattr(engine.pipeline, "begin_flush", lambda: get_one_through)
            for _ in range(2):
                engine.begin_last_flush()(5)
    assert waited == [5, 5]
