"""How the controller is to behave. The command line documents each of these."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    owner: str = "default"
    rebind: bool = False
    prune: bool = False
    prune_after: float | None = None  # by default, the source's
    audit_interval: float = 1800
    full: bool = False
    staging: str | None = None
    max_instances: int | None = None
    quota_scale: float = 1
    settle: float = 1200
    interval: float = 30
    narrate: bool = True  # log what was learned, and not only what was written
