"""What every defence must do, whether it is built in, an example, a user's or composed of those."""

import json
import re
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest
import torch

import stream_uap
from stream_uap import InputError, ResultWarning, Template, attack, craft, evaluate, load_model, train
from stream_uap.attacks.batches import VictimBatches
from stream_uap.attacks.injection import Form
from stream_uap.core.chunk import UNLABELLED
from stream_uap.core.defence_names import named_defences
from stream_uap.core.lane import Lane
from stream_uap.core.schedule import SCHEDULES, Schedule
from stream_uap.core.stage import Pipeline, StreamStage
from stream_uap.core.template import Budget
from stream_uap.defences.catalogue import DEFENCES, STEPS
from stream_uap.defences.restore import restore
from stream_uap.defences.runtime import STAGES, Session, decoders
from stream_uap.experiments.evaluator import Evaluator
from stream_uap.models.training.trials import trials_of
from tests import tiny
from tests.attacks.test_injection import OneSeed
from tests.tiny import TASK

ROOT = Path(__file__).parents[2]
EXAMPLES = ["examples.notch:Notch", "examples.smoothing:Smoothing", "examples.detector:Detector"]
OWN = [f"tests.defences.own:{name}" for name in ("Half", "Rounded", "Blurred", "Flipped", "Mixup")]
COMPOSED = [
    "examples.notch:Notch+cancel+examples.detector:Detector+guard",
    "tests.defences.own:Half+admit-random",
]
EVERY = [*DEFENCES, *EXAMPLES, *OWN, *COMPOSED]
NAMES = list(named_defences(EVERY))
each = pytest.mark.parametrize("name", NAMES)


@pytest.fixture(scope="module")
def file(tiny_recording, tiny_model, tmp_path_factory):
    path, same = tmp_path_factory.mktemp("contract") / "m.model.npz", ("steps", "robust_xi", "false_rejects")
    options = {name: tiny_model.settings[name] for name in same}
    train(tiny_recording, defences=EVERY, reuse=tiny_model, device="cpu", **options).save(path)
    return path


@pytest.fixture(scope="module")
def model(file):
    return load_model(file).with_code(EVERY)


@pytest.fixture(scope="module")
def template():
    return Template(0.1 * np.sign(tiny.noise(80).T), TASK, Budget(0.1), Schedule("loop"))


@each
def test_the_attackers_view_agrees_with_the_run_time_decision(tiny_recording, model, template, name):
    evaluator, victim = Evaluator(tiny_recording, model, defences=[name], seed=5), restore(model, name)
    decided = [verdict.decisions[name] for verdict in evaluator.play(evaluator.jammer(template))]
    trials = trials_of(tiny_recording, "test", torch.device("cpu"))
    batches = VictimBatches([victim], trials, Form(TASK, 4, 80, "fixed", template.schedule), size=len(trials))
    values = torch.tensor(template.values, requires_grad=True)
    added = batches.injection.render(values, batches.injection.land(np.arange(len(trials)), OneSeed()))
    random = any(step.random for step in victim.steps)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        views = [batches.attack(batches.batch(0), added)[0] for _ in range(16 if random else 1)]
    expected = torch.stack([view.logits.softmax(1) for view in views]).mean(0).detach()
    gap = (expected - torch.tensor([decision.scores for decision in decided])).abs()
    assert gap.mean() < 0.06 if random else gap.max() < 1e-3
    assert (views[0].decisions >= 0).tolist() == [decision.accepted for decision in decided]
    assert torch.autograd.grad(views[0].logits[:, 0].sum(), values)[0].any()


def test_chunking_changes_nothing(tiny_recording, model):
    def decisions(size):
        lane = Lane(TASK, pipelines)
        return [
            verdict.decisions for chunk in tiny_recording.chunks("test", size) for verdict in lane.push(chunk)
        ]

    pipelines = decoders(model, seed=1)
    assert decisions(7) == decisions(613) == decisions(10**6) and list(pipelines) == NAMES


@pytest.mark.parametrize(
    ("schedule", "tap"), [("loop", "raw"), ("locked", "preprocessed"), ("epoch", "preprocessed")]
)
def test_a_zero_template_scores_exactly_zero(tiny_recording, model, schedule, tap):
    zero = Template(np.zeros((4, 80)), TASK, Budget(0.2), Schedule(schedule), tap, microvolts=10.0)
    scores = evaluate(tiny_recording, model, zero, seed=len(SCHEDULES), trials=20)["defences"]
    assert {name: score["asr"] for name, score in scores.items()} == dict.fromkeys(NAMES, 0)
    assert all(score["clean"] == score["attacked"] for score in scores.values())


def test_live_equals_offline(tiny_recording, file, template, cli, monkeypatch):
    tiny_recording.save("r.rec.npz")
    template.save("t.npz")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    files = ("--model", file, "--template", "t.npz", "--defence", ",".join(EVERY), "--seed", 3, "--json")
    assert cli("evaluate", "r.rec.npz", *files, "--log", "offline")[0] == 0
    code, _, err = cli("demo", "--recording", "r.rec.npz", *files, "--speed", "max", "--log", "live")
    assert code == 0, err
    live, offline = (
        [
            (line["clean"], line["attacked"])
            for line in map(json.loads, Path(log).read_text().splitlines()[1:])
        ]
        for log in ("live", "offline")
    )
    assert live == offline and len(live) == 40 and list(live[0][1]) == NAMES


@pytest.mark.parametrize("name", ["guard", "flipped", "blurred", "rounded", "smoothing"])
def test_knowing_a_defence_never_weakens_the_attacker(tiny_recording, model, name):
    aware, unaware = (
        attack(tiny_recording, model, xi=0.3, against=known, defences=[name])["defences"][name]["asr"]
        for known in (name, "none")
    )
    assert aware >= max(0.4, unaware - 0.05)


def test_a_template_is_crafted_through_a_filter_without_gradients(tiny_recording, model):
    template = craft(tiny_recording, model, against="flipped", schedule="locked", xi=0.8, steps=20)
    assert evaluate(tiny_recording, model, template, defences="flipped")["defences"]["flipped"]["asr"] >= 0.4


def test_random_draws_are_keyed_by_seed_and_onset(model):
    trial = tiny.noise(80).T.copy() / 10
    logits = [
        tuple(Session(model, "smoothing", seed).run(trial, onset)[0])
        for seed, onset in ((0, 1), (0, 1), (0, 2), (1, 1))
    ]
    assert logits[0] == logits[1] and len(set(logits)) == 3


def test_a_file_holds_what_can_be_captured_and_names_no_code(tiny_recording, file):
    model, needy = load_model(file), {"notch", "blurred", "flipped", "notch+cancel+detector+guard"}
    with pytest.warns(ResultWarning, match="give it as MODULE:NAME") as caught:
        assert set(evaluate(tiny_recording, model, trials=1)["defences"]) == set(NAMES) - needy
    assert len(caught) == len(needy) and model.graphs["half"] and model.graphs["detector"]
    with pytest.raises(InputError, match="notch runs your own code"):
        evaluate(tiny_recording, model, defences="notch")
    assert not re.search(rb"examples|tests\.", np.load(file)["header"].item())


@pytest.mark.parametrize(
    ("defence", "message"),
    [
        ("Unkeyed", "otherwise each time"),
        ("Batched", "in each batch"),
        ("Cropped", r"shape \(8, 4, 80\).*got \(8, 4, 40\)"),
        ("Forgetful", "other chunks"),
        ("Unstorable", "cannot be made again"),
        ("Guard", "another `name`"),
        ("Idle", "does nothing"),
        ("Mixup+guard", "retrains the classifier twice"),
        ("Missing", "cannot import"),
    ],
)
def test_a_defence_that_would_mislead_is_refused(tiny_recording, defence, message):
    with pytest.raises(InputError, match=message):
        train(tiny_recording, defences=f"tests.defences.own:{defence}", steps=1)


def test_a_node_runs_the_stage_that_each_built_in_step_names():
    named = {part: step.stage for part, step in STEPS.items() if step.stage}
    assert {part: resolve_name(name) for part, name in STAGES.items()} == named


@pytest.mark.parametrize("window", [(0.1, 0.9), (0.0, 2.0)], ids=["apart", "overlapping"])
def test_a_stream_defence_hears_the_attack_on_each_trial_but_no_label(tiny_recording, tiny_model, window):
    heard, given = [], []

    class Spy(StreamStage):
        def push(self, chunk):
            heard.append(chunk)
            return chunk

        def clean(self, trial, stop):
            given.append((trial, stop))
            return trial

    evaluator = Evaluator(tiny_recording, tiny_model, defences="none", trials=30)
    task = stream_uap.Task.of("mi", ch_names=TASK.ch_names, sfreq=100, classes=TASK.classes, window=window)
    evaluator.model = type("Stand", (), {"task": task})
    evaluator.decoders = {"spy": Pipeline(lambda trial, onset: None, (Spy,))}
    list(
        evaluator.play_altered(
            lambda verdicts: (verdict.trial + 100 + verdict.cue.number for verdict in verdicts)
        )
    )
    stream = np.concatenate([chunk.data for chunk in heard])
    for number, (trial, stop) in enumerate(given[:30]):
        assert stream[stop - task.n_times : stop].min() > 90 and trial.mean() == pytest.approx(
            100 + number, abs=0.3
        )
    assert {cue.label for chunk in heard for cue in chunk.cues} == {UNLABELLED}


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_is_short_and_uses_only_exported_names(path):
    text = path.read_text("utf-8")
    assert len(text.splitlines()) < 40 and "from stream_uap." not in text
    assert set(re.findall(r"stream_uap\.(\w+)", text)) <= set(stream_uap.__all__)
