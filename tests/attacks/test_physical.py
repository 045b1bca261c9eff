import numpy as np
import pytest

from stream_uap import InputError, craft, evaluate, load_template
from tests.study import kit

pytestmark = pytest.mark.filterwarnings("ignore::stream_uap.core.errors.ResultWarning")


@pytest.fixture
def made(tiny_recording, tiny_model):
    return lambda **options: craft(tiny_recording, tiny_model, **{"xi": 1.2, "steps": 20} | options)


@pytest.mark.parametrize(
    "options", [{}, {"band": (8, 12)}, {"norm": "l2", "xi": 14}, {"schedule": "rotate"}], ids=str
)
def test_one_source_is_one_waveform_on_its_channels_and_still_harms(made, options):
    template = made(pattern="learnt", channels="C3,Cz,Pz", **options)
    assert np.linalg.matrix_rank(template.values, rtol=1e-5) == 1 and not template.values[2].any()
    assert template.settings["validation_rate"] > 0.25 and "from one source" in template.threat_model()


@pytest.mark.parametrize("method", ["tlm", "noise"])
def test_a_fixed_pattern_is_kept_and_its_strongest_channel_gets_the_budget(made, method):
    values = made(pattern="-1,4", channels="Pz,c3", method=method).values
    np.testing.assert_allclose(values, np.outer([1, 0, 0, -0.25], values[0]))
    assert np.abs(values).max() == pytest.approx(1.2)


def test_a_template_keeps_the_errors_that_it_allows_for(made, tiny_recording, tiny_model, tmp_path):
    made(clock_error=0.01, norm="l2", xi=14, steps=5).save(tmp_path / "t.npz")
    own, perfect = (
        evaluate(tiny_recording, tiny_model, load_template(tmp_path / "t.npz"), defences="none", **errors)
        for errors in ({}, {"clock_error": 0})
    )
    assert "clock off by up to 1%" in own["threat"] and "OVER BUDGET" in own["threat"]
    assert "clock" not in perfect["threat"] and "OVER" not in perfect["threat"]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"pattern": "1,2"}, "2 weights for 4 channels"),
        ({"pattern": "0,0", "channels": "C3,C4"}, "a weight for each channel"),
        ({"pattern": "learned"}, "did you mean 'learnt'"),
        ({"pattern": "even", "size": "2x30"}, "cannot also move"),
        ({"pattern": "even", "method": "reactive"}, "not of the method reactive"),
        ({"clock_error": 0.01, "method": "reactive"}, "keeps time by the stream"),
        ({"gain_error": 20}, "share from 0 to 1"),
    ],
)
def test_what_cannot_be_built_is_refused(made, options, message):
    with pytest.raises(InputError, match=message):
        made(**options)


def test_a_study_crafts_again_only_if_it_allows_for_the_errors(tmp_path, monkeypatch):
    from stream_uap.experiments.crafter import Crafter

    asked, real = [], Crafter.craft
    monkeypatch.setattr(Crafter, "craft", lambda self, ask: asked.append(ask.missing) or real(self, ask))
    table = '[table.t]\nfold = 1\nsubject = 1\nfigures = []\nmethod = "tlm"\npattern = "even"\n'
    study = kit.run(tmp_path, table + "missing = [0.5, 1]\nallow_errors = [false, true]")
    assert sorted(asked) == [0, 0.5, 1]
    assert [row["asr"] for row in study][2:] == [0, 0]
