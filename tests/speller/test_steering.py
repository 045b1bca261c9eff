from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

import stream_uap
from stream_uap import InputError
from stream_uap.core.jammer import Jammer
from stream_uap.core.preprocess import Preprocessor
from stream_uap.core.reactive import latency_samples
from stream_uap.core.speller.grid import Spelling
from tests.live.kit import decisions
from tests.speller.conftest import XI
from tests.tiny import through

AWARE = {"speller": True, "xi": 1.5 * XI, "against": "witness", "steps": 30, "device": "cpu"}


@pytest.fixture(scope="module")
def steerer(speller, model):
    return stream_uap.craft(speller, model, aim="cancel", **AWARE)


def added(recording, template, size=4096, offset=None):
    task, schedule = recording.task, template.schedule.changed(offset=offset)
    stream = {"ch_names": task.ch_names, "sfreq": task.sfreq, "grid": recording.grid}
    jammer = Jammer(template, schedule=schedule, spelling=Spelling("NO"), **stream)
    clean = Preprocessor(task).push if template.tap == "preprocessed" else lambda chunk: chunk
    return np.concatenate([jammer.push(c).data - clean(c).data for c in recording.chunks("validation", size)])


@pytest.mark.parametrize(("size", "offset"), [(7, 0), (50, 0.1), (333, -0.1)])
def test_it_keeps_the_budget_whatever_the_chunks_and_labels(speller, steerer, size, offset):
    whole = added(speller, steerer, offset=offset)
    assert np.abs(whole).max() == pytest.approx(AWARE["xi"], abs=1e-5)
    relabelled = replace(speller, labels=1 - speller.labels)
    np.testing.assert_allclose(added(relabelled, steerer, size, offset), whole, atol=1e-6)


@pytest.mark.parametrize("flash", [3, 11, 100])
def test_it_answers_the_eeg_within_a_flash_but_only_after_its_latency(speller, steerer, flash):
    task, signal, start = speller.task, speller.signal.copy(), speller.runs_of("validation")[0].start
    now = speller.onsets[speller.onsets >= start][flash] + 17
    signal[now:] = signal[now:][::-1]
    change = np.abs(added(replace(speller, signal=signal), steerer) - added(speller, steerer)).max(1)
    heard = now - start + latency_samples(0.04, task)
    assert change[:heard].max() < 1e-5 and change[heard : heard + task.n_times // 8].max() > 1e-3


def test_it_plays_flashes_of_which_it_hears_only_after_their_samples(speller, steerer):
    task, chunks = speller.task, list(speller.chunks("validation", 4))[:200]
    late = [one._replace(cues=before.cues) for before, one in pairwise(chunks)]
    stream = {"ch_names": task.ch_names, "sfreq": task.sfreq, "grid": speller.grid}
    clean = through(Preprocessor(task), late)
    prompt, tardy = (through(Jammer(steerer, **stream), each) - clean for each in (chunks[1:], late))
    assert np.corrcoef(prompt.ravel(), tardy.ravel())[0, 1] > 0.9


def test_it_is_stored_whole(speller, steerer, tmp_path):
    steerer.save(tmp_path / "t.npz")
    assert np.array_equal(
        added(speller, stream_uap.load_template(tmp_path / "t.npz")), added(speller, steerer)
    )
    with pytest.raises(InputError, match="craft --speller"):
        replace(steerer, reaction=None)


def test_at_the_raw_tap_it_keeps_to_its_channels_and_survives_damage(speller, model):
    options = AWARE | {"steps": 2, "tap": "raw", "channels": ",".join(speller.task.ch_names[:2])}
    template = stream_uap.craft(speller, model, aim="cancel", **options)
    signal = speller.signal.astype(np.float32)
    signal[speller.runs_of("validation")[0].start + 500, 0] = np.nan
    played = added(replace(speller, signal=signal), template)
    assert np.isnan(played).sum() == 1 and not played[:, 2:].any()
    assert np.nanmax(np.abs(played)) == pytest.approx(AWARE["xi"] * template.microvolts, rel=1e-3)


def test_it_hijacks_more_than_a_jammer_that_hears_only_the_codes(speller, model, steerer):
    def hijacked(template):
        result = stream_uap.evaluate(speller, model, template, defences="witness")
        return result["defences"]["witness"]["speller"]["attacked"]["hijacked"]

    assert hijacked(steerer) > hijacked(stream_uap.craft(speller, model, **AWARE)) + 0.15


def test_live_it_gives_the_decisions_of_evaluate(rig, speller, model, steerer):
    rig.use(speller, model, steerer)
    rig.start("replay", "--speed", "max")
    rig.start("jam", "--spell", "sold")
    rig.start("classify", "--grace", "inf").summary()
    assert decisions(rig.log) == rig.offline(spell="sold")
