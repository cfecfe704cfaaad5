"""Exit codes. Usage errors, which the argument parser reports, are 2."""

from enum import IntEnum


class Exit(IntEnum):
    FINE = 0
    ERROR = 1
    NEEDS_A_PERSON = 3
    CHANGES = 4
    INTERRUPTED = 130

    @classmethod
    def of(cls, error: bool, needs_a_person: bool, changes: bool = False) -> "Exit":
        if error:
            return cls.ERROR
        if needs_a_person:
            return cls.NEEDS_A_PERSON
        return cls.CHANGES if changes else cls.FINE
