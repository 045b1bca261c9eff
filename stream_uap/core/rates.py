"""From counts to a rate and its interval."""

import math

Z_95 = 1.959964


def ratio(count: float, total: float) -> float | None:
    return count / total if total else None


def wilson(rate: float, n: int) -> list[float]:
    """The 95% Wilson interval of a rate seen in n independent trials."""
    spread = Z_95**2 / n
    centre = (rate + spread / 2) / (1 + spread)
    half = math.sqrt(spread * rate * (1 - rate) + spread**2 / 4) / (1 + spread)
    return [max(0.0, min(rate, centre - half)), min(1.0, max(rate, centre + half))]
