import json
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from stream_uap import InputError, attack, craft, margin, train
from stream_uap.core.microvolts import spelt
from stream_uap.experiments.evaluator import Evaluator
from tests.study import kit


@pytest.mark.parametrize("text", ["2uV", "2 µV", "2.0μV", " 2e0UV "])
def test_every_spelling_is_one_budget(text):
    assert spelt(text) == "2µV"


@pytest.mark.parametrize("text", ["2mV", "uV", "-1uV", "nan", "2,5uV", [2]])
def test_other_text_is_refused(text):
    with pytest.raises(InputError, match=r"2uV|at least 0"):
        spelt(text)


def test_the_raw_stream_gets_exactly_that_many_microvolts(tiny_recording, tiny_model):
    template = craft(tiny_recording, tiny_model, xi="7uV", tap="raw", steps=10)
    added = Evaluator(tiny_recording, tiny_model).jammer(template).perturbation(np.arange(200))
    assert np.abs(added).max() == pytest.approx(7, rel=1e-6) and "(7 µV)" in template.threat_model()

    xi = template.budget.xi
    assert train(tiny_recording, robust_xi="7uV", steps=1).settings["robust_xi"] == xi
    assert f"xi {xi:g}" in attack(tiny_recording, tiny_model, xi="7uV", trials=2, defences="none")["threat"]
    assert margin(tiny_recording, tiny_model, most="7uV", steps=1, broken_at=0.01)["tried"][0][0] == xi


def test_microvolts_are_refused_where_the_unit_is_unknown(tiny_recording, tiny_model):
    unknown = replace(tiny_recording, task=msgspec.structs.replace(tiny_recording.task, unit_known=False))
    for verb in (craft, attack):
        with pytest.raises(InputError, match="unit is unknown"):
            verb(unknown, tiny_model, xi="2uV")
    with pytest.raises(InputError, match="unit is unknown"):
        train(unknown, robust_xi="2uV")


def test_commands_and_studies_take_microvolts(cli, tmp_path):
    _, out, _ = cli(
        "craft",
        "mi.rec.npz",
        "--model",
        "mi.model.npz",
        "--xi",
        "3µV",
        "--steps",
        1,
        "--json",
        "--out",
        "t.npz",
    )
    assert json.loads(out)["xi_microvolts"] == pytest.approx(3)
    table = '[table.t]\nfold = 1\nsubject = 1\nmethod = ["tlm", "fgsm"]\nxi = ["1uV", "1 µV", "3uV"]'
    table += '\ncolumns = ["xi"]\nfigures = ["curve"]'
    assert [row["xi"] for row in kit.run(tmp_path, table)] == 2 * ["1µV", "3µV"]
