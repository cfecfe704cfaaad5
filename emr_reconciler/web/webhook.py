"""A push, as GitHub or GitLab announces it. The body is never parsed: the loop wakes and asks Git itself."""

import hmac
from collections.abc import Callable
from dataclasses import dataclass, field

MAX_BODY_BYTES = 1 << 20


@dataclass(frozen=True)
class Webhook:
    secret: bytes = field(repr=False)
    wake: Callable[[], None]

    def admits(self, body: bytes, github_signature: str, gitlab_token: str) -> bool:
        signature = b"sha256=" + hmac.new(self.secret, body, "sha256").hexdigest().encode()
        # WSGI hands over a header's bytes as Latin-1.
        signed = hmac.compare_digest(github_signature.encode("latin-1"), signature)
        return bool(self.secret) and (signed or hmac.compare_digest(gitlab_token.encode("latin-1"), self.secret))
