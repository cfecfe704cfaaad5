"""A mapper for Hadoop's `aggregate` reducer: each word of its input, to be summed."""

import os
import re
import sys

shortest = int(os.environ.get("words_shortest", "1"))  # noqa: SIM112 (Hadoop keeps a property's case)
for line in sys.stdin.buffer:
    for word in re.findall(r"[^\W\d_]+", line.decode(errors="replace").lower()):
        if len(word) >= shortest:
            sys.stdout.buffer.write(f"LongValueSum:{word}\t1\n".encode())
