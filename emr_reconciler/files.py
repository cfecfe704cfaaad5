"""Reads a file that the user named, without taking in more than it is allowed to hold."""

from pathlib import Path

from emr_reconciler.errors import UserError


def read_at_most(path: Path, limit: int, if_unreadable: str) -> bytes | None:
    """None if the file is larger than `limit` bytes. `if_unreadable` is the advice for a file that cannot be read."""
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise UserError(f"cannot read {path} ({error.strerror}); {if_unreadable}") from None
    return content if len(content) <= limit else None
