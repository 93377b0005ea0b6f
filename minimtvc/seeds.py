"""Seeds and names made from content, so that a resumed run needs no saved random state."""

import hashlib
import json
from typing import Any


def derive_seed(*parts: int | str) -> int:
    """A seed that depends only on its parts, such as (run seed, task, update)."""
    digest = hashlib.sha256("/".join(map(str, parts)).encode()).digest()
    return int.from_bytes(digest[:7], "little")


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:10]
