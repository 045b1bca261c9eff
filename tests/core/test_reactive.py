from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_uap.core.errors import InputError
from stream_uap.core.jammer import Jammer
from stream_uap.core.reactive import LockedReaction, Reaction
from stream_uap.core.schedule import Schedule
from stream_uap.core.template import Budget, Template, load_template
from tests.tiny import TASK, chunked, cuts, noise, through

taps = st.sampled_from(["raw", "preprocessed"])


def reactive(tap="raw", latency=0.04, rhythms=3):
    draw = np.random.default_rng(0).normal
    shapes = [(5, 4), (5, 9), (2, 6, 4), (rhythms, 4), (rhythms, 7), (2 * rhythms + 1, 2)]
    reaction = Reaction(latency, *(draw(0, 0.5, shape) for shape in shapes))
    return Template(np.full((4, 80), 0.2), TASK, Budget(0.2), tap=tap, microvolts=5.0, reaction=reaction)


def locked(tap="raw", latency=0.04):
    """Its weights reach into blocks that are still to come."""
    draw = np.random.default_rng(0).normal
    shapes = [(3, 4), (41, 2, 3, 40), (41, 2), (2, 4, 80)]
    reaction = LockedReaction(latency, *(draw(0, 0.3, shape) for shape in shapes))
    return replace(reactive(tap), reaction=reaction, schedule=Schedule("locked"))


def added(template, data, sizes=(600,), onsets=(), names=TASK.ch_names, gain=1.0):
    jammed, clean = (
        through(Jammer(template, ch_names=names, sfreq=100, gain=each), chunked(data, sizes, onsets))
        for each in (gain, 0.0)
    )
    return jammed - clean


@settings(max_examples=20)
@given(cuts, taps, st.sampled_from([0, 0.04, 1.5]), st.sampled_from([0, 3]))
def test_it_depends_neither_on_chunking_nor_on_onsets(sizes, tap, latency, rhythms):
    template = reactive(tap, latency, rhythms)
    np.testing.assert_allclose(
        added(template, noise(220), sizes, onsets=[30, 200]), added(template, noise(220)), atol=1e-5, rtol=0
    )


@given(st.integers(1, 500), taps, st.sampled_from([(0, 0), (0.04, 4), (0.07, 7), (0.041, 5)]))
def test_it_answers_a_sample_after_its_latency_and_no_sooner(at, tap, delay):
    (latency, samples), changed = delay, noise(600)
    changed[at:] += noise(600 - at, seed=1)
    template = reactive(tap, latency)
    differs = np.abs(added(template, changed) - added(template, noise(600))).max(1) > 1e-5
    assert differs.argmax() == at + samples


@settings(max_examples=20)
@given(cuts, taps, st.sampled_from([0, 0.04, 1.5]))
def test_a_locked_one_does_not_depend_on_chunking_and_is_silent_between_copies(sizes, tap, latency):
    template, onsets = locked(tap, latency), [30, 70, 200]
    whole = added(template, noise(320), onsets=onsets)
    np.testing.assert_allclose(added(template, noise(320), sizes, onsets), whole, atol=1e-5, rtol=0)
    assert np.flatnonzero(whole.any(1)).tolist() == [*range(40, 160), *range(210, 290)]


@given(st.integers(110, 180), taps)
def test_a_locked_one_answers_a_block_once_it_is_whole_and_the_latency_has_passed(at, tap):
    changed = noise(220)
    changed[at:] += noise(220 - at, seed=1)
    ours, theirs = (added(locked(tap), data, onsets=[100]) for data in (changed, noise(220)))
    assert (np.abs(ours - theirs).max(1) > 1e-5).argmax() == (at | 1) + 4


@pytest.mark.parametrize(("tap", "most"), [("raw", 1.0), ("preprocessed", 0.2)])
def test_the_budget_holds_whatever_it_hears(tap, most):
    data = noise(600)
    data[100:110], data[200, 1], data[300, 2] = 1e9, np.nan, np.inf
    with np.errstate(invalid="ignore"):
        sizes = np.abs(added(reactive(tap), data))
    assert np.isfinite(sizes).sum() == sizes.size - 2
    assert 0.9 * most < np.nanmax(sizes) <= most * 1.0001


def test_it_finds_its_channels_by_name_and_leaves_the_others():
    data, names = noise(600, 5), ["Pz", "EOG", "C4", "Cz", "C3"]
    on_all = added(reactive(), data, names=names)
    np.testing.assert_array_equal(on_all[:, [4, 3, 2, 0]], added(reactive(), data[:, [4, 3, 2, 0]]))
    assert not on_all[:, 1].any()


def test_it_keeps_listening_while_it_is_turned_down():
    template, chunks = reactive(), list(chunked(noise(600), [300]))
    steered, steady = (Jammer(template, ch_names=TASK.ch_names, sfreq=100, gain=gain) for gain in (0, 0.5))
    np.testing.assert_array_equal(steered.push(chunks[0]).data, chunks[0].data)
    steered.steer(template, template.schedule, 0.5)
    np.testing.assert_array_equal(steered.push(chunks[1]).data, through(steady, chunks)[300:])


@pytest.mark.parametrize("template", [reactive(), locked()])
def test_it_is_stored_whole(tmp_path, template):
    template.save(tmp_path / "t.npz")
    loaded = load_template(tmp_path / "t.npz")
    np.testing.assert_array_equal(*(added(one, noise(600), onsets=[100]) for one in (loaded, template)))
    assert "after 40 ms" in loaded.threat_model()


def test_what_cannot_be_played_is_refused():
    template = reactive("preprocessed")
    with pytest.raises(InputError, match="answers the stream"):
        Jammer(template, ch_names=TASK.ch_names, sfreq=100, schedule=Schedule("epoch"))
    for change, message in (
        ({"latency": -0.01}, "latency must be"),
        ({"mixing": np.ones((5, 3))}, "fit 4 channels"),
        ({"taps": np.full((5, 9), np.nan)}, "must be finite"),
    ):
        with pytest.raises(InputError, match=message):
            replace(template, reaction=replace(template.reaction, **change))
