"""Loads pylsl, with mne-lsl's liblsl where pylsl's wheel has none: on ARM Linux, and under glibc 2.35."""

import os
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from stream_uap.core.errors import RunError

CURE = (
    "install liblsl 1.17.7 or later (`conda install -c conda-forge liblsl`), and name its file in PYLSL_LIB"
)


def _bundled(package: str, pattern: str) -> Path | None:
    """A file of a package, which is not imported: mne-lsl would take a second."""
    spec = find_spec(package)
    return next(Path(spec.origin).parent.glob(pattern), None) if spec and spec.origin else None


def load() -> ModuleType:
    if not _bundled("pylsl", "lib/*lsl*") and (spare := _bundled("mne_lsl", "lsl/lib/*lsl*")):
        os.environ.setdefault("PYLSL_LIB", str(spare))
    try:
        import pylsl
    except (ImportError, RuntimeError, AttributeError) as error:
        raise RunError(f"pylsl cannot load its library; {CURE}") from error
    # An older one would ignore our settings, and multicast.
    if not hasattr(pylsl.lib.lib, "lsl_set_config_content"):
        raise RunError(f"this liblsl is too old to be kept on this machine; {CURE}")
    return pylsl
