"""How long work reports to whoever is watching."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with the name of a job, the steps it has done and the most it will take."""


def silent(job: str, done: int, total: int) -> None:
    """The progress of a job that nobody watches."""
