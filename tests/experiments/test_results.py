"""The Python API as a notebook meets it."""

import json
import pickle
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from matplotlib import pyplot

import stream_uap
from stream_uap.models.training.trials import trials_of
from stream_uap.report.write import read_report


@pytest.fixture(scope="module")
def results(tiny_recording):
    model = stream_uap.train(tiny_recording, steps=100)
    given = tiny_recording, model, stream_uap.craft(tiny_recording, model, xi=1, steps=5)
    return {
        "clean": stream_uap.evaluate(*given[:2]),
        "evaluate": stream_uap.evaluate(*given, seed=3),
        "attack": stream_uap.attack(*given[:2]),
        "offsets": stream_uap.offsets(*given, [0, 0.1]),
        "margin": stream_uap.margin(*given[:2], steps=2, most=8),
    }


@pytest.mark.parametrize("verb", ["clean", "evaluate", "attack", "offsets", "margin"])
def test_a_result_is_a_dict_that_prints_tabulates_and_draws_itself(results, verb):
    result = results[verb]
    again = pickle.loads(pickle.dumps(result))
    assert again == result == dict(result) and repr(again) == repr(result)
    assert json.dumps(result) == json.dumps(dict(result))
    assert "SIMULATED" in repr(result) and "{" not in repr(result)
    drawn = (axes := result.plot().axes[0]).patches
    shown = [bar.get_width() for bar in drawn][-1:] or list(axes.lines[0].get_ydata())
    assert shown == list(result.to_frame().balanced_accuracy)
    as_json = json.loads(json.dumps(result.as_json() if verb == "offsets" else result))
    assert read_report(as_json).sections[0].table == read_report(result).sections[0].table
    pyplot.close()


def test_a_margin_is_drawn_in_microvolts(results):
    axes, result = results["margin"].plot().axes[0], results["margin"]
    assert "µV" in axes.get_xlabel() and result["xi_microvolts"] == pytest.approx(
        axes.lines[0].get_xdata()[[xi for xi, _ in result["tried"]].index(result["xi"])]
    )
    pyplot.close()


def test_a_spellers_result_leads_with_its_characters():
    result = stream_uap.evaluate(
        "speller.rec.npz", "speller.model.npz", "speller.npz", defences="none", spell="HI", trials=400
    )
    speller, (characters, rounds, *_) = result["defences"]["none"]["speller"], read_report(result).sections
    assert f"none typed {speller['attacked']['typed']}." in characters.table.notes[-1]
    assert [line.values["bits_per_minute"].mean for line in rounds.table.lines if not line.attacked] == [
        shares["bits_per_minute"] for shares in speller["clean"]["by_rounds"]
    ]
    bars = {own.get_label(): own.datavalues for own in result.plot().axes[0].containers}
    assert list(bars["hijacked"]) == [0, speller["attacked"]["hijacked"]] != [0, 0]
    pyplot.close()


def test_a_defence_that_cannot_be_built_is_refused_before_any_training(tiny_recording):
    with pytest.raises(stream_uap.InputError, match="cannot build"):
        stream_uap.train(tiny_recording, defences="json:dumps", progress=lambda *job: pytest.fail(job[0]))


def test_a_score_says_where_it_came_from(results):
    result = results["evaluate"]
    assert result["about"].items() >= {"network": "eegnet", "seed": 3, "split": "test"}.items()
    (row,), score = result.to_frame().itertuples(), result["defences"]["none"]
    assert (row.asr, row.clean_accuracy) == (score["asr"], score["clean"]["accuracy"])


def test_a_result_goes_straight_into_a_report(results):
    report = read_report([results["clean"], results["attack"]])
    assert [line.attacked for line in report.sections[0].table.lines] == [False, True]


@pytest.mark.parametrize(
    ("verb", "options", "said"),
    [
        ("evaluate", {"trials": "10"}, "trials must be int | None, got '10'"),
        ("evaluate", {"split": 3}, "split must be str"),
        ("offsets", {"template": "ern.npz", "seconds": []}, "seconds is empty"),
        ("craft", {"steps": 1, "band": 8}, "band must be tuple[float, float]"),
        ("attack", {"method": "bim", "steps": "3"}, "steps must be int"),
    ],
)
def test_a_value_of_the_wrong_type_is_named(verb, options, said):
    with pytest.raises(stream_uap.InputError, match=re.escape(said)):
        getattr(stream_uap, verb)("ern.rec.npz", "ern.model.npz", **options)


def test_trials_are_what_the_classifier_trains_on(tiny_recording):
    signal = tiny_recording.signal.copy()
    signal[tiny_recording.onsets[3] + 20] = np.nan
    recording = replace(tiny_recording, signal=signal)
    (x, y), theirs = recording.trials("train"), trials_of(recording, "train", torch.device("cpu"))
    assert len(x) == len(recording.labels_of("train")) - 1
    assert np.array_equal(x, theirs.windows()) and np.array_equal(y, theirs.labels)


def test_every_public_name_can_be_imported():
    assert {"evaluate", "run_study"} <= set(stream_uap.__all__)
    assert [getattr(stream_uap, name).__name__ for name in stream_uap.__all__] == stream_uap.__all__


def test_the_example_of_the_python_page_runs_and_scores_without_torch():
    code = re.findall(
        r"```python\n(.*?)```", Path(__file__).parents[2].joinpath("docs/python.md").read_text("utf-8"), re.S
    )[0]
    code = code.replace("template =", "import sys; assert 'torch' not in sys.modules\ntemplate =")
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "admit" in done.stdout and done.returncode == 0, done.stderr
