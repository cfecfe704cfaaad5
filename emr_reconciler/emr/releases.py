"""What each EMR release can do."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Release:
    version: tuple[int, ...]  # empty on an AMI version

    @classmethod
    def parse(cls, label: str | None) -> "Release | None":
        if label is None:
            return cls(())
        match = re.fullmatch(r"emr-(?:[a-z]+-)?(\d{1,3})\.(\d{1,3})\.(\d{1,3})(?:-[\w.-]+)?", label)
        return cls(tuple(map(int, match.groups()))) if match else None

    @classmethod
    def of(cls, label: str | None) -> "Release":
        """A label that cannot be parsed is treated as an AMI version, which has the fewest features."""
        return cls.parse(label) or cls(())

    @property
    def cancels_pending_steps(self) -> bool:
        return self.version >= (4, 8, 0) and self.version != (5, 0, 0)

    @property
    def cancels_running_steps(self) -> bool:
        return self.version >= (5, 28, 0)

    @property
    def runs_steps_concurrently(self) -> bool:
        return self.version >= (5, 28, 0)

    @property
    def has_policies(self) -> bool:
        """Managed scaling and the idle timeout."""
        return self.version >= (5, 30, 0) and self.version[:2] != (6, 0)

    @property
    def has_fleets(self) -> bool:
        return self.version >= (4, 8, 0) and self.version[:2] != (5, 0)

    @property
    def encrypts_logs(self) -> bool:
        return self.version >= (5, 30, 0) and self.version != (6, 0, 0)

    @property
    def takes_custom_amis(self) -> bool:
        return self.version >= (5, 7, 0)

    @property
    def tunes_root_volumes(self) -> bool:
        return self.version >= (6, 15, 0)

    @property
    def has_three_masters(self) -> bool:
        return self.version >= (5, 23, 0)

    @property
    def has_three_masters_in_a_fleet(self) -> bool:
        patched = self.version[:2] in ((5, 36), (6, 8), (6, 9), (6, 10), (6, 11)) and self.version[2] > 0
        return patched or self.version >= (6, 12, 0)

    @property
    def reconfigures(self) -> bool:
        return self.version >= (5, 21, 0)
