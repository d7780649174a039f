"""Starts the guard under `opentelemetry-instrument` even if the SDK's own start-up fails.

After a mistake in the SDK's settings the launcher skips every entry point, although tracing may be on by then. So
`otel_agent_capture.pth` calls this as Python starts. It is outside the package because it must import nothing before
the launcher has run, which may apply gevent's patches first.
"""

import site
import sys


def follow_launcher() -> None:
    """Arrange to start the guard right after `sitecustomize`, which is where the launcher does its work."""
    run_sitecustomize = site.execsitecustomize

    def run_and_start_guard() -> None:
        run_sitecustomize()
        if "opentelemetry.instrumentation.auto_instrumentation" not in sys.modules:
            return
        try:
            from agent_capture.entry_points import after_launcher

            after_launcher()
        except Exception as error:
            # An exception here would stop Python itself.
            print(f"agent_capture could not start, so telemetry may carry prompts: {error!r}", file=sys.stderr)

    site.execsitecustomize = run_and_start_guard
