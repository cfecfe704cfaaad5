"""A file of job code in the source. It can be large, so it is copied in blocks and never held whole."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO


@dataclass(frozen=True)
class JobFile:
    path: str  # within the source
    sha256: str
    copy_to: Callable[[IO[bytes]], object]  # raises UserError if the content has another hash by now

    def read(self) -> bytes:
        content = io.BytesIO()
        self.copy_to(content)
        return content.getvalue()
