"""Where things are in a store's directory.

```text
YYYY-MM-DD.jsonl            records, by the UTC day of the append
feedback/YYYY-MM-DD.jsonl   users' verdicts
held/*.jsonl                redacted runs that wait for feedback
outbox/                     records that a destination has not accepted yet
```
"""

import re
from contextlib import suppress
from datetime import date, datetime, timezone
from pathlib import Path

FEEDBACK = "feedback"
HELD = "held"
OUTBOX = "outbox"

_DAY_FILE = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})\.jsonl(\.gz)?")


def today() -> date:
    return datetime.now(timezone.utc).date()


def day_of(path: Path) -> date | None:
    """The day in the name of a day file, gzipped or not. None for any other file."""
    named = _DAY_FILE.fullmatch(path.name)
    if named:
        with suppress(ValueError):
            return date.fromisoformat(named[1])
    return None


def day_files(directory: Path) -> list[tuple[date, Path]]:
    """The day files that the store wrote, with their days, oldest first."""
    days = ((day_of(path), path) for path in directory.glob("*.jsonl"))
    return sorted((day, path) for day, path in days if day and path.is_file())


def make_directory(directory: Path) -> None:
    """Make a part of a store, and the store itself if need be, for their owner only."""
    directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    directory.mkdir(mode=0o700, exist_ok=True)
