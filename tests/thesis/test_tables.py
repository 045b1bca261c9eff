import json
from pathlib import Path

import numpy as np
import pytest
import torch

from stream_uap import attack, load_model
from stream_uap.core.files import bundled
from stream_uap.core.progress import silent
from stream_uap.defences.admit.reconstructor import Reconstructor, fit_reconstructor
from stream_uap.models.training.device import seeded
from stream_uap.models.training.fit import Plan
from stream_uap.models.training.trials import trials_of
from stream_uap.study import expand
from stream_uap.study.recipe import read_as
from stream_uap.study.thesis import ThesisRecipe

RECIPE = """
recording = "d.rec.npz"
steps = 30
[attacks]
fgsm = { method = "fgsm", xi = 0.5, trials = 50 }
[[tables]]
title = "Black [box]"
crafted_on = "substitute"
defences = ["none", "admit"]
rows = [{ attack = "fgsm", thesis = [27.77, 91.9] }, { attack = "clean", nullify = [30, 4] }]
"""


def test_tables_match_the_attack_verb_and_resume(cli, digits):
    digits.save("d.rec.npz")
    Path("t.toml").write_text(RECIPE)
    command = ("thesis", "t.toml", "--jobs", 1)
    code, out, _ = cli(*command)
    assert code == 0 and "Black [box]" in out and "91.90" in out
    results = json.loads(Path("t/results.json").read_text())
    models = map(load_model, Path("t/study/victims").iterdir())
    models = {(own.settings["seed"], own.settings["nullify"][0]): own for own in models}
    assert models.keys() == {(0, 3), (0, 30), (1, 3)}
    model, source = models[0, 3], models[1, 3]
    scores = attack(digits, model, source=source, xi=0.5, trials=50)["defences"]
    for cell in results["tables"][0]["cells"][:2]:
        score = scores[cell["defence"]]["attacked"]
        assert {name: cell[name] for name in score["counts"]} == score["counts"]
        assert cell["correct_or_rejected"] == pytest.approx(100 * score["correct_or_rejected"])
        assert cell["correct_ignoring_detector"] == 2 * (cell["correct"] + cell["rejected_correct"])
        assert cell["correct_ignoring_detector"] == pytest.approx(100 * score["correct_ignoring_detector"])

    next(Path("t/study/cells").iterdir()).unlink()
    kept = {path: path.stat().st_mtime_ns for path in Path("t/study").glob("*/*")}
    assert json.loads(cli(*command, "--json")[1]) == results
    assert kept == {path: path.stat().st_mtime_ns for path in kept}

    Path("t.toml").write_text(RECIPE.replace("0.5", "0.0"))
    code, _, err = cli("thesis", "t.toml")
    assert code == 2 and "another recipe" in err
    changed = json.loads(cli(*command, "--overwrite", "--json")[1])
    assert changed["tables"][0]["cells"][0]["correct"] > results["tables"][0]["cells"][0]["correct"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("steps", "stepz", "did you mean 'steps'"),
        ("xi =", "eps =", "unknown option 'eps'"),
        ("0.5", '"big"', "a budget must be"),
        ("trials = 50", "trials = 0", "must be from 1"),
        ('attack = "fgsm"', 'attack = "bim"', "unknown attack"),
        ("27.77, ", "", "one thesis figure"),
        ("[30, 4]", "[130, 4]", "below 100"),
        ("d.rec", "absent.rec", "stream-uap import"),
        ("d.rec", "e.rec", "is EEG"),
        ("steps = 30", 'arch = "eegnet"', "unknown image architecture"),
    ],
)
def test_a_bad_recipe_is_refused_before_any_work(cli, digits, eeg, old, new, message):
    digits.save("d.rec.npz")
    eeg.save("e.rec.npz")
    Path("t.toml").write_text(RECIPE.replace(old, new))
    code, _, err = cli("thesis", "t.toml")
    assert code == 2 and message in err and not Path("t").exists()


def test_the_bundled_recipes_cover_the_five_tables():
    names = "mnist", "fashion", "small"
    recipes = [read_as(bundled(f"thesis-{name}.toml"), ThesisRecipe) for name in names]
    assert [len(expand.proofread(own.as_study("", Path()))) for own in recipes] == [7, 3, 3]
    tables = [table for own in recipes for table in own.tables]
    cited = {table.title[6:9] for table in tables if any(row.thesis for row in table.rows)}
    assert cited == {"1.1", "3.1", "4.2", "4.3", "4.5"}


@pytest.mark.parametrize("seed", range(4))
def test_the_sigmoid_autoencoder_does_not_stall(real_data, seed):
    from stream_uap.data.images import from_idx

    cpu, mnist = torch.device("cpu"), from_idx(sorted((real_data / "mnist").glob("t10k*")))
    trials = trials_of(mnist, "validation", cpu)
    with seeded(seed, cpu):
        autoencoder = Reconstructor(mnist.task, "mnist")
        fit_reconstructor(autoencoder, trials, trials.spread(64), plan=Plan(100, batch=16), progress=silent)
    x = trials.windows()
    assert (autoencoder.rebuild(x) - x).square().mean() < np.var(x.numpy()) / 4
