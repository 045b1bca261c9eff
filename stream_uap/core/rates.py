"""From counts to a rate and its interval."""

import math
from collections.abc import Sequence

Z_95 = 1.959964


def ratio(count: float, total: float) -> float | None:
    return count / total if total else None


def wilson(rate: float, n: int) -> list[float]:
    """The 95% Wilson interval of a rate seen in n independent trials."""
    spread = Z_95**2 / n
    centre = (rate + spread / 2) / (1 + spread)
    half = math.sqrt(spread * rate * (1 - rate) + spread**2 / 4) / (1 + spread)
    return [max(0.0, min(rate, centre - half)), min(1.0, max(rate, centre + half))]


def balanced_interval(rate: float, counts: Sequence[int]) -> list[float]:
    """Wilson's interval of a balanced accuracy, for as many trials as these counts of each class are worth."""
    shares = [1 / count for count in counts if count]
    return wilson(rate, round(len(shares) ** 2 / sum(shares))) if shares else [0.0, 1.0]
