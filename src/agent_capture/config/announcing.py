"""The start-up log line: what is kept, whether with content, and where it goes."""

from agent_capture.composing import name_of
from agent_capture.settings import Settings


def describe(settings: Settings) -> str:
    if not settings.enabled:
        return "the guard is on, and capture is switched off"
    content = f"with content redacted by {name_of(settings.redactor)}" if settings.redactor else "as structure only"
    places = [name_of(settings.record_exporter) if settings.record_exporter else "the log pipeline"]
    if settings.store is not None:
        places.append(name_of(settings.store))
    return f"the guard is on; keeping {_selection(settings)}, {content}; records go to {' and '.join(places)}"


def _selection(settings: Settings) -> str:
    if settings.sample_rate >= 1:
        return "every run"
    kept = [f"runs that match {name_of(settings.rule)}"] if settings.rule else []
    if settings.sample_rate:
        kept.append(f"{settings.sample_rate * 100:g}% of {'the other' if kept else 'all'} runs")
    return " and ".join(kept) or "no run"
