"""What an instance type's name says about it."""

import re


def vcpus(instance_type: str) -> int:
    """Read from the size's name. A bare `metal` says nothing, so it counts as the smallest there is."""
    size = instance_type.rpartition(".")[2]
    if multiple := re.fullmatch(r"(?:metal-)?([1-9]\d{0,3})?xl(?:arge)?", size):
        return 4 * int(multiple[1] or 1)
    return {"large": 2, "metal": 16}.get(size, 1)
