"""Faster parts. Each has the interface of a plain one, and none changes the mathematics.

For a CPU there are `SlabWeight`, `BlockedAdam` and `shared_search`, which call the plain
arithmetic. For a GPU there are fused parts, which do it again in fewer calls, and `Replayed`.
Nothing here puts itself in anything's place: minimtvc/runs/speed.py chooses, and passes them in.
"""

from minimtvc.kernels.fusing import Elementwise, Twin, twinned

__all__ = ["Elementwise", "Twin", "twinned"]
