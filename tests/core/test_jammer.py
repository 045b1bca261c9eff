import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_uap.core.errors import InputError
from stream_uap.core.jammer import Jammer
from stream_uap.core.playback import Playback
from stream_uap.core.schedule import SCHEDULES, Schedule
from stream_uap.core.template import Budget, Template
from tests.tiny import TASK, chunked, cuts, noise, through

LIVE = [name for name in SCHEDULES if name != "epoch"]
FAULTY = Playback(gain_error=0.3, clock_error=0.1, missing=0.25)
ONSETS = [30, 55, 70, 400, 1300, 1310]


def template(schedule, rows=4, width=40, layout="fixed", tap="raw", **timing):
    parts = 2 if schedule == "rotate" else 1
    timing |= {"every": 3.0} if "strike" in schedule else {}
    values = np.random.default_rng(0).uniform(0.01, 0.2, (rows, width * parts))
    return Template(
        values, TASK, Budget(0.2), Schedule(schedule, parts=parts, **timing), tap, layout, microvolts=1.0
    )


def added(attack, onsets=ONSETS, sizes=(2000,), seed=0, names=TASK.ch_names):
    jammer = Jammer(attack, ch_names=names, sfreq=100, seed=seed)
    return through(jammer, chunked(np.zeros((2000, len(names)), np.float32), sizes, onsets))


@given(
    cuts,
    st.sampled_from(LIVE),
    st.sampled_from([-0.3, 0, 0.25]),
    st.booleans(),
    st.sampled_from(["raw", "preprocessed"]),
    st.sampled_from([Playback(), FAULTY]),
)
def test_jamming_does_not_depend_on_chunking(sizes, schedule, offset, mini, tap, playback):
    attack = template(
        schedule,
        2 if mini else 4,
        layout="floating" if mini else "fixed",
        tap=tap,
        offset=offset,
        playback=playback,
    )
    first, second = (
        through(Jammer(attack, ch_names=TASK.ch_names, sfreq=100, seed=3), chunked(noise(2000), each, ONSETS))
        for each in (sizes, [2000])
    )
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("schedule", LIVE)
@pytest.mark.parametrize("playback", [Playback(), FAULTY])
def test_the_budget_holds_on_the_stream_when_trials_overlap(schedule, playback):
    assert 0.1 < np.abs(added(template(schedule, playback=playback), onsets=range(0, 1900, 7))).max() <= 0.2


@pytest.mark.parametrize("schedule", [name for name in LIVE if Schedule(name).blind])
def test_blind_schedules_follow_the_seed_and_ignore_trials(schedule):
    attack = template(schedule)
    np.testing.assert_array_equal(added(attack), added(attack, onsets=[]))
    assert not np.array_equal(added(attack), added(attack, seed=1))


def test_locked_starts_with_each_window_and_a_new_onset_replaces_the_copy():
    attack = template("locked", offset=0.05)
    stream = added(attack).T
    np.testing.assert_array_equal(stream[:, 45:70], attack.values[:, :25])
    np.testing.assert_array_equal(stream[:, 85:125], attack.values)
    assert not stream[:, :45].any() and not stream[:, 125:415].any()


def test_an_early_copy_cannot_start_before_its_onset_is_heard():
    attack = template("locked", offset=-0.3)
    stream = added(attack, onsets=[400]).T
    assert not stream[:, :400].any()
    np.testing.assert_array_equal(stream[:, 400:420], attack.values[:, 20:])


def test_loop_repeats_without_gaps_and_flip_changes_only_signs():
    loop, flip = added(template("loop")), added(template("flip"))
    np.testing.assert_array_equal(loop[40:], loop[:-40])
    np.testing.assert_array_equal(np.abs(flip), loop)
    assert loop.all() and 0.3 < (flip < 0).mean() < 0.7


def test_bursts_put_whole_copies_at_uneven_distances():
    attack = template("bursts", every=1.0)
    stream = added(attack)
    starts = np.flatnonzero(stream[:-40, 0] == attack.values[0, 0])
    assert len(starts) in (19, 20) and len(set(np.diff(starts))) > 5
    for start in starts:
        np.testing.assert_array_equal(stream[start : start + 40].T, attack.values)


def test_inside_lands_once_within_each_trial():
    onsets = np.arange(0, 1900, 100)
    on = added(template("inside"), onsets=onsets)[:1900, 0].reshape(-1, 100) != 0
    assert (on[:, 10:90].sum(1) == 40).all() and on.sum() == 40 * len(onsets)
    assert len(set(on.argmax(1))) > 5


def test_a_mini_template_roams_over_channels_that_it_never_heard_of():
    on = added(template("bursts", 2, layout="floating"), names=list("abcdefg")) != 0
    assert on.any(0).all() and set(on.sum(1)) == {0, 2}


def test_fixed_rows_find_their_channels_by_name():
    attack = template("loop")
    moved = added(attack, names=["pz.", "EOG", "C4", "CZ", "c3"])
    np.testing.assert_array_equal(moved[:, [4, 3, 2, 0]], added(attack))
    assert not moved[:, 1].any()


@pytest.mark.parametrize(
    ("names", "sfreq", "message"),
    [(["C3", "Cz"], 100, "no channel C4, Pz"), (TASK.ch_names, 250, "250 Hz.*100 Hz")],
)
def test_a_stream_that_does_not_fit_is_refused(names, sfreq, message):
    with pytest.raises(InputError, match=message):
        Jammer(template("loop"), ch_names=names, sfreq=sfreq)


def test_each_seed_has_its_own_gains_and_missing_channels():
    perfect, faulty = (template("locked", playback=one) for one in (Playback(), Playback(0.3, 0, 0.5)))
    gains = np.array([added(faulty, seed=seed)[420] / added(perfect)[420] for seed in range(20)])
    assert ((gains == 0).sum(1) == 2).all() and (gains == 0).any(0).all()
    assert 0.7 <= gains[gains > 0].min() < 0.75 and 0.95 < gains.max() <= 1
    assert faulty.threat_model().endswith("gains up to 30% low, 50% of channels missing")


def test_a_wrong_clock_changes_the_period_of_a_loop():
    attack = template("loop", width=100, playback=Playback(clock_error=0.1))
    columns = attack.values[0].argsort()
    periods = []
    for seed in range(20):
        played = columns[np.searchsorted(attack.values[0], added(attack, seed=seed)[:, 0], sorter=columns)]
        periods.append(100 / (np.diff(played) % 100).mean())
    assert 100 / 1.101 < min(periods) < 95 and 105 < max(periods) < 100 / 0.899


def test_a_trial_that_began_before_it_was_steered_to_onsets_still_gets_its_copy():
    locked, (first, second) = template("locked"), chunked(np.zeros((210, 4), np.float32), [105], [100])
    steered, steady = (Jammer(one, ch_names=TASK.ch_names, sfreq=100) for one in (template("loop"), locked))
    steered.push(first)
    steered.steer(locked, locked.schedule, 1.0)
    played = steered.push(second).data
    assert played.any() and np.array_equal(played, through(steady, [first, second])[105:])
