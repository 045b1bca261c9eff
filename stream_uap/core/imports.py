"""A user's own function or class, named on the command line."""

import pkgutil
import sys
from collections.abc import Callable
from typing import Any

from stream_uap.core.errors import InputError


def imported(name: str) -> Callable[..., Any]:
    """The callable that MODULE:NAME means. A module in the current folder is found too."""
    sys.path.append("")
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(f"cannot import {name}: {error}; expected MODULE:NAME, without .py") from error
    except Exception as error:  # the module's own code
        raise InputError(f"importing {name} failed: {type(error).__name__}: {error}") from error
    finally:
        sys.path.pop()
    if not callable(found):
        raise InputError(f"{name} is not a function or a class")
    return found
