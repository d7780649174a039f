"""The A2A SDK, which carries a run's request, answer or error between agents."""

from agent_capture.readers.base import Reader, words


class A2AReader(Reader):
    """None of its spans is a run. The agent behind the server has its own."""

    scopes = ("a2a-python-sdk",)
    loggers = ("a2a",)
    key_prefixes = ("a2a.",)
    safe_keys = frozenset(
        words("method.name protocol.version tenant message.id message.reference_task_ids task.id task.state", "a2a.")
    )
