"""Fused GPU twins of the layers' pointwise functions. Nothing here changes a result.

`f * c + i * g` is three GPU calls, and the host takes longer to make a call than the GPU to
answer it. A twin does the same arithmetic in one. The plain function stays the definition: see
`twinned`. MINIMTVC_KERNELS=0 turns every twin off.
"""

from minimtvc.kernels.kernel import Elementwise
from minimtvc.kernels.twin import Twin, twinned

__all__ = ["Elementwise", "Twin", "twinned"]
