"""Users' text and our numbers, made fit for a terminal."""


def plain(text: str) -> str:
    """Defuse control characters, so that a name cannot move the cursor or retitle the window."""
    return "".join(char if char.isprintable() else "?" for char in text)


def counted(n: int, noun: str) -> str:
    return f"{n} {noun}" if n == 1 else f"{n} {noun}s"


def percent(rate: float | None) -> str:
    return "-" if rate is None else f"{100 * rate:.1f}%"


def interval(bounds: list[float] | None) -> str:
    return "-" if bounds is None else f"{100 * bounds[0]:.0f}-{100 * bounds[1]:.0f}%"
