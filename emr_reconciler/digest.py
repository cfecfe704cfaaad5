"""Short, stable hashes of JSON values."""

import hashlib
import json


def digest(*values: object, length: int = 12) -> str:
    """Stored in ledgers, tags and step names: changing how it is computed reruns people's jobs."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:length]
