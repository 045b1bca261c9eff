"""A speller as a source: its markers and codes, fed by hand."""

import msgspec
import numpy as np
import pytest

from stream_uap import InputError, Task, import_recording
from stream_uap.core.outcome import Decision, Outcome, Setting
from stream_uap.core.speller.grid import Grid, SpellerSetting
from stream_uap.live.headset.adaptor import Adaptor, MarkerLabels, SourceLayout
from stream_uap.live.headset.flashes import FlashCounter
from stream_uap.live.nodes.scorekeeper import Scorekeeper
from stream_uap.live.transport import wire

TASK = Task.of("p300", ch_names=["Cz", "Pz"], sfreq=100, classes=["target", "other"], window=(0, 0.6))
GRID, ROUNDS, TOTAL, EPOCH = Grid.of("3x3"), 4, 24, 5000.0


def session(pause=150, between_rounds=0):
    """The onsets, codes and markers of the word BEACH."""
    codes = np.random.default_rng(0).permuted(np.tile(np.arange(1, 7), (5 * ROUNDS, 1)), axis=1).ravel()
    flash, lines = np.arange(len(codes)), np.array([GRID.codes_of(cell) for cell in GRID.cells("BEACH")])
    onsets = 150 + 20 * flash + between_rounds * (flash // 6) + pause * (flash // TOTAL)
    return onsets, codes, np.where((codes[:, None] == lines[flash // TOTAL]).any(1), 1, 2)


def recorded(onsets, codes, markers):
    """Two channels of EEG, then one of markers and one of codes."""
    data = np.zeros((onsets[-1] + 150, 4))
    data[:, :2] = np.random.default_rng(0).normal(0, 20, (len(data), 2))
    for step in range(10):
        data[onsets + step, 2], data[onsets + step, 3] = markers, codes
    return data


def live(onsets, codes, markers, *, shift=0, delay=0, channel=False, size=7):
    """Each code is stamped `shift` samples after its flash, and arrives `delay` samples after that."""
    data, layout = (
        recorded(onsets, codes, markers),
        SourceLayout(100, 4, [0, 1], "uV", None, 3 if channel else None),
    )
    labels = MarkerLabels(TASK, "1=target,2=other", print)
    adaptor, cues = Adaptor(TASK, layout, labels, print, flashes=FlashCounter(GRID, ROUNDS, TASK)), []
    due = [(onset, onset, marker, False) for onset, marker in zip(onsets, markers, strict=True)]
    for at, code in () if channel else zip(onsets + shift, codes, strict=True):
        due += [(at + delay, at, code, True), (at + 10 + delay, at + 10, 0, True)]
    for low in range(0, len(data), size):
        for _, at, marker, is_code in (one for one in due if low <= one[0] < low + size):
            adaptor.mark(EPOCH + at / 100, marker, is_code)
        for chunk in adaptor.push(
            data[low : low + size], EPOCH + np.arange(len(data))[low : low + size] / 100
        ):
            cues += wire.decode(wire.encode(chunk, len(cues), 2), [0, 1])[0].cues
    return cues


def imported(*flashes, **options):
    data = recorded(*flashes)
    arrays = {"eeg": data[:, :2], "trig": data[:, 2], "code": data[:, 3], "fs": 100}
    speller = {"triggers": "trig", "events": "1=target,2=other", "grid": "3x3", "codes": "code"}
    return import_recording(arrays, signal="eeg", split="test", note=print, **speller, **options)


def cues_of(recording):
    return [cue for chunk in recording.chunks("test") for cue in chunk.cues]


@pytest.mark.parametrize(
    "habit",
    [
        {},
        {"channel": True},
        {"shift": 4},
        {"shift": -8},
        {"delay": 45},
        {"shift": 4, "size": 1},
        {"size": 500},
    ],
)
def test_flashes_get_the_codes_and_characters_that_import_gives_them(habit):
    assert live(*session(), **habit) == cues_of(imported(*session()))


@pytest.mark.parametrize(("pause", "between_rounds"), [(0, 0), (0, 60), (200, 60)])
def test_neither_pauses_between_rounds_nor_none_at_all_mislead_it(pause, between_rounds):
    flashes = session(pause, between_rounds)
    assert live(*flashes) == cues_of(imported(*flashes, repeats=ROUNDS))


@pytest.mark.parametrize("missed", [range(9), range(21), [30]])
def test_a_pause_puts_right_a_late_start_or_a_lost_marker(missed):
    cues = live(*(np.delete(one, missed) for one in session()))[-3 * TOTAL :]
    assert [cue.flash.place for cue in cues] == 3 * [*range(TOTAL)]
    assert [cue.flash.code for cue in cues] == session()[1][-3 * TOTAL :].tolist()


def test_flashes_without_codes_are_lost_and_codes_beyond_the_grid_are_refused(capsys):
    onsets, codes, markers = session()
    cues = live(onsets, np.r_[0, 0, codes[2:]], markers)
    assert (cues[0].number, cues[0].flash.place) == (
        2,
        2,
    ) and "before any of --codes" in capsys.readouterr().out
    with pytest.raises(InputError, match=r"codes 1 to 6.* has 7"):
        live(onsets, codes + 1, markers)
    with pytest.raises(InputError, match="two classes, target and another"):
        FlashCounter(GRID, ROUNDS, msgspec.structs.replace(TASK, classes=("yes", "no")))


def test_the_bit_rate_rests_on_the_pace_that_import_measures():
    recording, speller = imported(*session()), SpellerSetting(GRID)
    setting = Setting(classes=TASK.classes, defences=("none",), speller=speller)
    keeper, sure = Scorekeeper(TASK, setting, [], None, times_flashes=True), [(0.9, 0.1), (0.1, 0.9)]
    for number, onset, label, flash in cues_of(recording):
        made = {"none": Decision(label, True, sure[label])}
        if number % 10 != 2:
            keeper.count(
                [Outcome(trial=number, onset=onset, label=label, clean=made, flash=flash)], onset + 60
            )
    score = keeper.board.summary()["defences"]["none"]["speller"]["clean"]
    assert keeper.board.setting.speller.grid == recording.grid and score["typed"] == "BEACH"
    assert score["bits_per_minute"] == pytest.approx(60 * np.log2(9) / (TOTAL * 0.2 + 1.5), abs=1e-3)
