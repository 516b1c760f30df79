"""Sums for local regression, and the logarithm that decides ties in TMM."""

import math

import numpy as np

from diffstate.arrays import Floats, Ints
from diffstate.kernels.compile import kernel


@kernel
def tricube_sums(
    x: Floats,
    y: Floats,
    weights: Floats,
    anchors: Floats,
    reach: Floats,
    first: Ints,
    last: Ints,
    out: Floats,
) -> None:
    """Add up, around each anchor, tricube-weighted 1, d, d², y and dy, where d = x - anchor.

    `reach` is 1 / bandwidth. Point i can touch only the anchors first[i] to last[i], which are the inner loop
    because each has sums of its own.
    """
    for i in range(x.shape[0]):
        start, stop = first[i], last[i] + 1
        centre, scale = anchors[start:stop], reach[start:stop]
        s0, s1, s2 = out[0, start:stop], out[1, start:stop], out[2, start:stop]
        t0, t1 = out[3, start:stop], out[4, start:stop]
        xi, yi, wi = x[i], y[i], weights[i]
        for a in range(stop - start):
            d = xi - centre[a]
            u = abs(d) * scale[a]
            t = 1.0 - u * u * u
            w = wi * t * t * t if t > 0.0 else 0.0
            s0[a] += w
            s1[a] += w * d
            s2[a] += w * d * d
            t0[a] += w * yi
            t1[a] += w * d * yi


@kernel
def system_log2(x: Floats, out: Floats) -> None:
    """The C library's log2, as R uses. NumPy's differs in the last bit on some processors."""
    for i in range(x.shape[0]):
        out[i] = math.log2(x[i])


@kernel
def interpolate(x: Floats, y: Floats, at: Floats, out: Floats) -> None:
    """As `np.interp` for sorted, finite `x`, from an even grid's guess in place of a binary search."""
    last, n_steps = x.shape[0] - 1, 4 * x.shape[0]
    per_step, guess, k = n_steps / (x[last] - x[0]), np.empty(n_steps + 1, np.int64), 0
    for step in range(n_steps + 1):
        while k < last - 1 and (x[k + 1] - x[0]) * per_step < step:
            k += 1
        guess[step] = k
    for i in range(at.shape[0]):
        value = at[i]
        if not x[0] < value < x[last]:
            out[i] = y[last] if value >= x[last] else y[0] if value <= x[0] else value
            continue
        k = guess[min(int((value - x[0]) * per_step), n_steps)]
        while x[k + 1] <= value:
            k += 1
        out[i] = y[k] + (y[k + 1] - y[k]) / (x[k + 1] - x[k]) * (value - x[k])
