"""Array types, and the one way in which loops over points are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray["np.floating[Any]"]  # quoted for numpy 1.21
Indices = NDArray["np.integer[Any]"]
Mask = NDArray[np.bool_]
Points = Floats  # (N, 3)
Transform = Floats  # (4, 4) float64; T_a_b maps points from frame b into frame a

Function = TypeVar("Function", bound=Callable[..., Any])


def dots(a: Floats, b: Floats) -> Floats:
    """Of each row of `a` with the same row of `b`."""
    products: Floats = np.einsum("ij,ij->i", a, b)
    return products


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk. Kernels release the GIL and start no threads."""
    import numba  # the types above are also for code that must start quickly

    # Reordered sums vectorise; NaN and inf keep their meaning.
    fastmath = {"reassoc", "contract", "arcp", "nsz"}
    jit = numba.njit(cache=True, nogil=True, fastmath=fastmath, error_model="numpy")
    return cast(Function, jit(function))
