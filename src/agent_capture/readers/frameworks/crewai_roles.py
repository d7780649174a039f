"""CrewAI fills a kickoff's inputs into its agents' roles, as in `{topic} Researcher`, and spans are named after those.

No span says what the role was before, so a patch notes it here when CrewAI fills it in.
"""

from collections import OrderedDict

# Several agents for each of the runs that may be open or queued.
_MAX_ROLES = 65_536

templates: OrderedDict[int, str] = OrderedDict()
"""By the hash of the filled role, which may be as long as any input."""


def as_written(role: str) -> str:
    """The role as the developer wrote it."""
    return templates.get(hash(role.strip()), role)


def note(filled: str, template: str) -> None:
    """Remember which template a role was filled from."""
    # A copy of an agent that has run before starts out with a filled role.
    role, template = filled.strip(), as_written(template).strip()
    if role != template:
        templates[hash(role)] = template
        templates.move_to_end(hash(role))
        if len(templates) > _MAX_ROLES:
            templates.popitem(last=False)
