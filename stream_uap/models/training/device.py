"""Where torch computes, and with which random numbers."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from stream_uap.core.errors import InputError

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
"""The environment of a worker."""
REUSED_BYTES = 30 * 2**20


def pick_device(name: str) -> torch.device:
    """`auto` takes a GPU when there is one."""
    name = name.casefold()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:\d{1,2})?", name):
        raise InputError(f"unknown device {name!r}; choose from auto, cpu, cuda, cuda:N")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"there is no device {name} (PyTorch sees {torch.cuda.device_count()} GPUs); use --device cpu"
        )
    # Once so large a block has been freed, glibc keeps a step's tensors for the next instead of mapping them anew.
    np.empty(REUSED_BYTES, np.uint8)
    return device


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Make torch repeatable inside the block, and leave the caller's random state as it was."""
    with (
        torch.random.fork_rng([device] if device.type == "cuda" else []),
        torch.backends.cudnn.flags(enabled=True, deterministic=True),
    ):
        torch.manual_seed(seed)
        yield


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums differ in their last bits with the number of threads, and on a busy machine they wait for each other."""
    threads = torch.get_num_threads()
    with threadpool_limits(1):
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)
