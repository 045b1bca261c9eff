"""A budget as users write it: a number of normalised units, or of microvolts, such as "2uV"."""

import math
from collections.abc import Callable

from stream_uap.core.errors import InputError
from stream_uap.core.task import Task

Xi = float | str
MICROVOLTS = "µV"


def split_budget(xi: Xi) -> tuple[float, bool]:
    """The number, and whether it counts microvolts."""
    text = str(xi).strip().casefold()  # which also makes the micro sign a Greek mu
    in_microvolts = text.endswith(("uv", "μv"))
    try:
        number = float(text[:-2] if in_microvolts else text) if isinstance(xi, str) else float(xi)
    except (TypeError, ValueError):
        raise InputError(
            f"a budget must be normalised units or microvolts, such as 0.2 or 2uV, got {xi!r}"
        ) from None
    if not 0 <= number < math.inf:
        raise InputError(f"xi must be a finite number of at least 0, got {number:g}")
    return number, in_microvolts


def spelt(xi: Xi) -> Xi:
    """A valid budget in one spelling: a float, or text such as "2µV"."""
    number, in_microvolts = split_budget(xi)
    return f"{number:.12g}{MICROVOLTS}" if in_microvolts else number


def normalised(xi: Xi, task: Task, unit: Callable[[], float | None]) -> float:
    """A budget in normalised units.

    task: the recording's own. unit: measures the microvolts that make one unit for the model.
    """
    number, in_microvolts = split_budget(xi)
    if not in_microvolts:
        return number
    if task.kind.image:
        raise InputError(f"images have no microvolts; give the budget as a number, such as 0.3, not {xi}")
    if not task.unit_known:
        raise InputError(
            f"the recording's unit is unknown, so {xi} means nothing on it; "
            "import it again with --unit, or give the budget in normalised units"
        )
    return number / (unit() or 1.0)
