"""Takes in a file block by block, so that a large one is never held in memory."""

import hashlib
from typing import IO

from emr_reconciler.sources.source import MAX_MANIFEST_BYTES

BLOCK_BYTES = 1 << 20


class Content:
    def __init__(self, copy: IO[bytes] | None = None) -> None:
        """`copy` is emptied, since this may be a second try, and then gets every block."""
        self._hash = hashlib.sha256()
        self._copy = copy
        self.size = 0
        self.start = b""  # enough to hold any manifest whole
        if copy:
            copy.seek(0)
            copy.truncate()

    @property
    def sha256(self) -> str:
        return self._hash.hexdigest()

    def add(self, block: bytes) -> None:
        if self.size < MAX_MANIFEST_BYTES:
            self.start += block
        self.size += len(block)
        self._hash.update(block)
        if self._copy:
            self._copy.write(block)
