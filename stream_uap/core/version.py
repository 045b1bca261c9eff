"""The release that is running, which results name."""

from functools import cache


@cache
def version() -> str:
    from importlib import metadata  # slow to import, and most commands never ask

    return metadata.version("stream-uap")
