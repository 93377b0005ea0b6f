"""Seeds made from names, so that a resumed run needs no saved random state."""

import hashlib


def derive_seed(*parts: int | str) -> int:
    """A seed that depends only on its parts, such as (run seed, task, update)."""
    digest = hashlib.sha256("/".join(map(str, parts)).encode()).digest()
    return int.from_bytes(digest[:7], "little")
