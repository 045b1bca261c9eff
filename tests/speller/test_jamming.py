from dataclasses import replace

import numpy as np
import pytest

from stream_uap import InputError, Template
from stream_uap.core.ear import Ear
from stream_uap.core.jammer import Jammer
from stream_uap.core.schedule import Schedule
from stream_uap.core.speller.eavesdropper import Eavesdropper
from stream_uap.core.speller.grid import Grid, Spelling
from stream_uap.core.speller.jamming import DECOY, DRIVE, WANTED, roles_of
from stream_uap.core.template import Budget


def template_for(task, tap="raw", xi=0.2, **schedule):
    values = np.random.default_rng(0).uniform(-xi, xi, (task.n_channels, 3 * task.n_times)) / 4
    return Template(
        values, task, Budget(xi), Schedule("speller", parts=3, **schedule), tap=tap, microvolts=10.0
    )


def added(recording, template, size=4096):
    silent, task = replace(recording, signal=0 * recording.signal), recording.task
    jammer = Jammer(
        template, ch_names=task.ch_names, sfreq=task.sfreq, grid=recording.grid, spelling=Spelling("NO")
    )
    return np.concatenate([jammer.push(chunk).data for chunk in silent.chunks("validation", size)])


@pytest.mark.parametrize(("size", "offset"), [(4096, 0), (7, 0), (50, 0.1), (50, -0.1)])
def test_the_jammer_plays_the_squashed_sum_of_all_copies_whatever_the_chunks(speller, size, offset):
    template, width, late = template_for(speller.task, offset=offset), 128, speller.task.samples(offset)
    played = added(speller, template, size)
    total = np.zeros_like(played)
    for cue in (cue for chunk in speller.chunks("validation") for cue in chunk.cues):
        lines = speller.grid.codes_of(speller.grid.characters.index("NO"[cue.flash.character]))
        part = np.split(template.values, 3, axis=1)[cue.flash.code in lines]
        for column in range(max(0, -late), width):
            total[cue.onset + late + column] += part[:, column]
    np.testing.assert_allclose(played, 2 * np.tanh(DRIVE * total / 0.2), atol=1e-5)


@pytest.mark.parametrize(("tap", "budget"), [("raw", 2.0), ("preprocessed", 0.2)])
def test_the_budget_holds_where_flashes_overlap(speller, tap, budget):
    loudest = replace(template_for(speller.task, tap), values=np.full((8, 3 * 128), 0.2))
    assert np.abs(added(speller, loudest)).max() == pytest.approx(budget, rel=1e-6)


def test_the_jammer_does_not_know_what_the_user_wants(speller):
    template = template_for(speller.task, decoys=2)
    assert np.array_equal(
        added(speller, template), added(replace(speller, labels=1 - speller.labels), template)
    )


def test_an_eavesdropper_finds_the_users_lines_in_the_eeg_whatever_the_chunks(speller, model):
    task, weights = speller.task, model.weight("witness.weights")[0].T
    unlabelled = replace(speller, labels=0 * speller.labels)

    def suspects(size):
        listener = Eavesdropper(weights, Ear(task, task.ch_names, list(range(8))), speller.grid, rounds=8)
        return np.array([one for chunk in unlabelled.chunks("test", size) for one in listener.push(chunk)])

    found, is_target = suspects(4096), speller.labels_of("test") == 0
    assert np.array_equal(found, suspects(11))
    assert not found.reshape(4, 15, 12)[:, :8].any() and found.sum() > 40 and is_target[found].mean() > 0.8


def test_decoys_are_other_lines_on_each_axis():
    grid = Grid.of("4x6")
    roles = roles_of(grid, 7, 2, (0, 1))
    assert tuple(np.flatnonzero(roles == WANTED) + 1) == grid.codes_of(7) == (2, 8)
    assert [(roles[axis] == DECOY).sum() for axis in grid.axes] == [2, 2]


def test_a_spellers_template_needs_codes_and_keeps_its_schedule(speller):
    template = template_for(speller.task)
    with pytest.raises(InputError, match="import the recording with --grid"):
        added(replace(speller, speller=None), template)
    with pytest.raises(InputError, match="follows the codes"):
        template.check_schedule(template.schedule.changed("loop"))
