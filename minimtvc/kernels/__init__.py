"""Everything that exists only to make a GPU fast. Nothing here changes the mathematics.

`f * c + i * g` is three GPU calls, and the host takes longer to make a call than the GPU takes to
answer it. A fused twin does the same arithmetic in one call, and a replay makes one call of a whole
forward and backward pass. attach.py lists all that is replaced.
"""

from minimtvc.kernels.twin import Elementwise, Twin, twinned

__all__ = ["Elementwise", "Twin", "twinned"]
