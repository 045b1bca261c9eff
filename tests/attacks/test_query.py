import numpy as np
import pytest
import torch

from stream_uap import Defence, InputError, craft, evaluate, noise_like, train
from stream_uap.defences.sealed import Sealed


def asr(recording, model, template, defence="none"):
    (score,) = evaluate(recording, model, template, defences=[defence])["defences"].values()
    return score["asr"]


@pytest.mark.parametrize("options", [{}, {"tap": "raw", "schedule": "locked"}], ids=str)
def test_queries_do_about_as_well_as_gradients_and_stay_within_their_number(
    tiny_recording, tiny_model, options, monkeypatch
):
    asked, head = [], Sealed.head
    monkeypatch.setattr(
        Sealed, "head", lambda self, x, added=None: asked.append(len(x)) or head(self, x, added)
    )
    white = craft(tiny_recording, tiny_model, xi=0.8, steps=30, **options)
    black = craft(tiny_recording, tiny_model, xi=0.8, method="query", queries=1000, **options)
    assert asr(tiny_recording, tiny_model, black) >= asr(tiny_recording, tiny_model, white) - 0.1
    # Besides the attacker, the crafter judges: the clean trials, the template and its noise, on 60 at most.
    assert 900 < black.settings["steps"] <= 1000
    assert 0 <= sum(asked) - black.settings["steps"] <= 3 * 60 + 2


class Misleading(Defence):
    def forward(self, x):
        return x.clone()

    def surrogate(self, x):
        return x.detach() + 0 * x


@pytest.mark.filterwarnings("ignore::stream_uap.core.errors.ResultWarning")
def test_queries_see_through_masked_gradients(tiny_recording, tiny_model):
    model = train(tiny_recording, defences=[Misleading], steps=150, robust_xi=0.4, reuse=tiny_model)
    white, black = (
        craft(tiny_recording, model, xi=0.8, against=Misleading, **options)
        for options in ({"steps": 10}, {"method": "query", "queries": 1000})
    )
    rates = [asr(tiny_recording, model, one, Misleading) for one in (white, noise_like(black), black)]
    assert max(rates[:2]) + 0.2 < rates[2]


def test_a_sealed_victim_tells_no_gradient_and_no_detector_score(tiny_recording, tiny_model):
    x = torch.tensor(tiny_recording.trials("train")[0][5:7])
    x[1, :, ::2] += 3
    logits, excess = Sealed(tiny_model, "reconstruct", "cpu").head(x.requires_grad_())
    assert not logits.requires_grad and excess.tolist() == [0, 2]
    np.testing.assert_allclose(logits.exp().sum(1), 1, rtol=1e-5)


@pytest.mark.parametrize(
    "options, message",
    [({"queries": 900}, "option of the method query"), ({"method": "query", "queries": 3}, "from 500")],
)
def test_bad_numbers_of_queries_are_refused(tiny_recording, tiny_model, options, message):
    with pytest.raises(InputError, match=message):
        craft(tiny_recording, tiny_model, **options)
