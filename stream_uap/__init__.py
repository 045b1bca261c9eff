"""Attack and defend EEG brain-computer interfaces, offline and on a live stream."""

import lazy_loader

# Each name in __init__.pyi is imported on first use: torch alone takes over a second, and most commands never need it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
