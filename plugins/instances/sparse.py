"""The gradients of three instances for one run, entry by entry, as the compiled engine's sparse loop takes them.

Each writes into the zeros `g`, lists in `places` where it wrote, and returns how many it listed. On entry,
places[:moved] are the coordinates that the last step changed, and moved is -1 if any may have changed. With mu > 0
every entry is written, and every step shrinks the coordinates that are not listed.
"""

from repro_framework import Array

LADDER_HEAD = 80  # later rungs weigh under 1e-24, so their pull is left out. These are written without being listed.


def ramp_entries(x: Array, g: Array, places: Array, moved: int, memory: Array, eps: float) -> int:
    y = len(x) - 1
    places[0], g[y] = y, 8 * eps * min(max(x[y] + 1, 0.0), 1.0)
    return 1


def ladder_entries(
    x: Array,
    g: Array,
    places: Array,
    moved: int,
    memory: Array,
    n: int,
    eps: float,
    mu: float,
    shift: float,
    weights: Array,
) -> int:
    """For gradient descent from 0 with every mu x step below 1, under which no y or z is ever positive.

    It remembers the last nonzero rung, or else the first.
    """
    last = n - 1 if moved < 0 else memory[0]
    for k in range(moved):
        if last < places[k] < n and x[places[k]] != 0:
            last = places[k]
    while last > 0 and x[last] == 0:
        last -= 1
    memory[0] = last
    for j in range(len(weights)):
        g[j] = _pull(x[j], weights[j])
    g[0] = _pull(x[0] + shift, weights[0])
    top, listed = x[last] if last else x[0] + shift, 1
    if top != 0:
        kicked = last + (n if top > 0 else 2 * n)
        places[1], g[kicked], listed = kicked, 1.0 if x[kicked] >= 0 else 0.0, 2
    _drive(x, g, places, 3 * n, eps, mu)
    return listed


def plateau_entries(
    x: Array, g: Array, places: Array, moved: int, winners: Array, n: int, eps: float, mu: float
) -> int:
    """`winners` is a knockout among the pairs: match m is between the winners of 2m and 2m + 1, and pair i is n + i."""
    if moved < 0 or mu:
        for pair in range(n):
            winners[n + pair] = pair
        for match in range(n - 1, 0, -1):
            _play_match(x, winners, n, match)
    for k in range(moved):
        match = (n + places[k]) // 2 if places[k] < n else 0  # y_i only moves with x_i
        while match:
            _play_match(x, winners, n, match)
            match //= 2
    best, listed = winners[1], 1
    if x[best] + x[n + best] > 0:
        places[1], places[2], g[best], g[n + best], listed = best, n + best, 1.0, 1.0, 3
    _drive(x, g, places, 2 * n, eps, mu)
    return listed


def _pull(x: float, weight: float) -> float:
    return weight if x > 0 else -weight if x < 0 else 0.0


def _play_match(x: Array, winners: Array, n: int, match: int) -> None:
    early, late = min(winners[2 * match], winners[2 * match + 1]), max(winners[2 * match], winners[2 * match + 1])
    winners[match] = late if x[late] + x[n + late] > x[early] + x[n + early] else early


def _drive(x: Array, g: Array, places: Array, w: int, eps: float, mu: float) -> None:
    places[0], g[w] = w, 1.0 if mu else 2 * eps if x[w] >= -1 else 0.0
    if mu:
        for j in range(len(x)):
            g[j] += mu * x[j]
