"""`demo`."""


def demo() -> None:
    """Capture three runs of a scripted agent. It needs no key and no network."""
    from agent_capture.demo import run

    run()
