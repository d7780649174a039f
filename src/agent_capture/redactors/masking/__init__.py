"""How `mask` works. `leaves` makes one text of a record's content, and `search` runs the other modules over it.

Many strings are searched at once, joined by NUL characters, so no search may read past a NUL. Each search starts at a
rare character or word, so that prose is passed over quickly, and none takes more than linear time.
"""

from collections.abc import Callable, Iterable

Find = tuple[int, int, str]
"""The start, end and kind of a value in a text."""
Finder = Callable[[str], Iterable[Find]]
KindOf = Callable[[str], str | None]
"""Says what kind of value stands under a key."""

KINDS = ("EMAIL", "PHONE", "CARD", "IBAN", "SSN", "IP", "SECRET", "PERSON", "LOCATION", "BIRTHDATE", "ID")
"""The built-in kinds. The last four have no shape of their own, so only a key gives them away."""

# Kinds of key that leave some doubt. None is a placeholder's name.
NEAR_SECRET = "secret or status"
"""As `auth` or `password_reset`: the value is masked unless it is a status word. A plain word is masked only there."""
SECRET_KINDS = ("SECRET", NEAR_SECRET)
MAYBE_SECRET = "secret if random"
"""As `key` or `token_type`: the value is masked if it looks like a token."""
MAYBE_PERSON = "person if capitalised"
"""As `user_name`: the value is masked if it looks like a person's name."""
MAYBE_LOCATION = "location if a street"
"""As `address`: the value is masked if it looks like a postal address."""
