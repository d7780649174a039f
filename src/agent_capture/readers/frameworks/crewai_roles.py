"""CrewAI fills a kickoff's inputs into its agents' roles, as in `{topic} Researcher`, and spans are named after those.

No span says what the role was before, so this notes it where CrewAI fills it in.
"""

import functools
import sys
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

# Several agents for each of the runs that may be open or queued.
_MAX_ROLES = 65_536

templates: OrderedDict[int, str] = OrderedDict()
"""By the hash of the filled role, which may be as long as any input."""


def as_written(role: str) -> str:
    """The role as the developer wrote it."""
    return templates.get(hash(role.strip()), role)


def watch() -> None:
    # CrewAI's instrumentations all import wrapt. Other programs need not pay for it.
    if "wrapt" in sys.modules:
        _wrap_once_imported()


@functools.cache
def _wrap_once_imported() -> None:
    import wrapt

    def wrap(module: Any) -> None:
        # An error here would fail the application's import.
        with suppress(AttributeError):
            wrapt.wrap_function_wrapper(module, "BaseAgent.interpolate_inputs", _noting_role)

    wrapt.register_post_import_hook(wrap, "crewai.agents.agent_builder.base_agent")


def _noting_role(fill: Callable[..., Any], agent: Any, args: Any, kwargs: Any) -> Any:
    before = agent.role
    try:
        return fill(*args, **kwargs)
    finally:
        with suppress(Exception):
            # A copy of an agent that has run before starts out with a filled role.
            _note(agent.role.strip(), as_written(getattr(agent, "_original_role", None) or before).strip())


def _note(role: str, template: str) -> None:
    if role != template:
        templates[hash(role)] = template
        templates.move_to_end(hash(role))
        if len(templates) > _MAX_ROLES:
            templates.popitem(last=False)
