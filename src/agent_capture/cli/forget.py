"""`forget`: delete one user from a store."""

import re
import zlib
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agent_capture.cli.output import FAILED, CommandError, counted, note
from agent_capture.stores.forgetting import files_with_hash, forget_user

_USER_HASH = re.compile(r"[0-9a-f]{16}")


def forget(
    store: Annotated[Path, Argument(metavar="STORE", help="A store directory.", readable=False)],
    user_hash: Annotated[str, Option("--user-hash", metavar="HASH", help="The userHash of that user's records.")],
) -> None:
    """Delete one user's records, held runs, unsent records and feedback from a store.

    The application may go on writing. It exits with 1 if any other file in the directory still has the hash.

    Example: `agent-capture forget captures --user-hash 5d41402abc4b2a76`
    """
    user_hash = user_hash.strip().lower()
    if not _USER_HASH.fullmatch(user_hash):
        raise CommandError("--user-hash must be 16 hex digits: a record's userHash, not the user's id")
    if not store.is_dir():
        raise CommandError(f"{store} is not a store directory")
    try:
        removed = forget_user(store, user_hash)
        others = files_with_hash(store, user_hash)
    except (EOFError, zlib.error):
        raise CommandError(f"a gzipped file in {store} is damaged: unpack it, and run this again", FAILED) from None
    if removed:
        note(f"Deleted {', '.join(counted(number, noun) for noun, number in removed.items())}.")
    elif not others:
        note(f"{store} has nothing of that user.")
    if others:
        names = ", ".join(map(str, others))
        raise CommandError(f"the hash is still in {names}: written meanwhile, or not as the store writes", FAILED)
