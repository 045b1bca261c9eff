"""A simulated user of a 6 x 6 speller, with the responses of the simulated oddball."""

import numpy as np
from msgspec.structs import replace

from stream_uap.core.errors import names_in
from stream_uap.core.recording import Recording, Run
from stream_uap.core.speller.flashes import Speller
from stream_uap.core.speller.grid import Grid
from stream_uap.core.task import Task
from stream_uap.data.simulate.head import Head, places_of
from stream_uap.data.simulate.p300 import DESIGN
from stream_uap.data.simulate.session import digitised, recorded
from stream_uap.data.splits import IN_ORDER

WORDS = ("QUICK_FOX", "JUMP", "WATER_PLEASE")
SFREQ, FLASH_SAMPLES, PAUSE_SAMPLES = 128, 24, 320


def simulate_speller(
    words: tuple[str, str, str] = WORDS, *, rounds: int = 10, seed: int = 0, subject: int = 0
) -> Recording:
    """The user spells one word in each split. `subject` picks the head and `seed` the session."""
    grid = replace(Grid.of("6x6"), flash_seconds=FLASH_SAMPLES / SFREQ, pause_seconds=PAUSE_SAMPLES / SFREQ)
    task = Task.of("p300", ch_names=names_in(DESIGN.channels), sfreq=SFREQ, classes=DESIGN.classes)
    head, rng = Head.of(subject, places_of(task.ch_names), SFREQ), np.random.default_rng((seed, subject, 2))

    lines = np.array([grid.codes_of(cell) for cell in grid.cells("".join(words))])
    in_order = np.tile(np.arange(1, grid.n_codes + 1), (len(lines) * rounds, 1))
    codes = rng.permuted(in_order, axis=1).ravel()
    characters = np.arange(len(codes)) // (rounds * grid.n_codes)
    labels = np.where((codes[:, None] == lines[characters]).any(1), 0, 1)
    onsets = FLASH_SAMPLES * np.arange(len(codes)) + PAUSE_SAMPLES * characters + PAUSE_SAMPLES // 2

    period = rounds * grid.n_codes * FLASH_SAMPLES + PAUSE_SAMPLES
    edges = (period * np.cumsum([0, *map(len, words)])).tolist()
    eeg = head.background(rng, edges[-1]) + DESIGN.respond(head, rng, edges[-1], onsets, labels)
    runs = (Run(f"run {at + 1}", edges[at], edges[at + 1], split) for at, split in enumerate(IN_ORDER))
    speller, who = Speller(grid, onsets, codes, characters), f"subject {subject}, seed {seed}"
    return recorded(task, digitised(eeg), runs, who, onsets=onsets, labels=labels, speller=speller)
