"""Names that we make up for steps: for the stages of an `mrjob` step, and for an imported cluster's steps."""

import re

from emr_reconciler.emr.ownership import MARKER_LENGTH, unmarked

_STAGE = re.compile(r"(.*) \((\d+)/(\d+)\)", re.DOTALL)


def stage_names(name: str, count: int) -> list[str]:
    return [f"{name} ({number + 1}/{count})" for number in range(count)] if count > 1 else [name]


def chain_of(stage_name: str) -> tuple[str, bool]:
    """The declared step's name, and whether this is its last stage."""
    match = _STAGE.fullmatch(stage_name)
    return (match[1], match[2] == match[3]) if match else (stage_name, True)


def unique_step_names(step_names: list[str]) -> list[str]:
    """Manifest names for a cluster's steps, oldest first. Import and adoption must agree on them."""
    last_number: dict[str, int] = {}
    for step_name in step_names:
        name = base = unmarked(step_name)[: 256 - MARKER_LENGTH - 7].strip() or "step"
        while name in last_number:
            last_number[base] += 1
            name = f"{base} ({last_number[base]})"
        last_number[name] = 1
    return list(last_number)
