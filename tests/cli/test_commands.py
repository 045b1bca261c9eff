import json
from pathlib import Path

import pytest

from stream_uap.cli.main import COMMANDS


@pytest.fixture
def files(cli, tiny_recording, tiny_model):
    tiny_recording.save("x.rec.npz")
    tiny_model.save("all.model.npz")


def test_train_craft_and_evaluate_chain_by_their_default_names(cli, files):
    assert cli("train", "x.rec.npz", "--defence", "none,admit", "--steps", 100)[0] == 0
    code, out, _ = cli("craft", "x.rec.npz", "--model", "x.model.npz", "--xi", 1, "--delta", 0.3, "--json")
    assert code == 0 and json.loads(out)["seconds"] > 0 and json.loads(out)["validation_asr"] >= 0.3
    score = ("evaluate", "x.rec.npz", "--model", "x.model.npz", "--template", "x.npz")
    summary = json.loads(cli(*score, "--json", "--trials", 10)[1])
    assert (summary["trials"], summary["lost"], summary["latency_ms"]) == (10, 0, None)
    assert {"asr", "asr_interval", "target_rate", "clean", "attacked"} <= set(summary["defences"]["admit"])
    out = cli(*score)[1]
    assert "SIMULATED" in out and "tops out" in out and "95% CI" in out


def test_noise_own_penalty_margin_offsets_and_audit(cli, files):
    Path("mine.py").write_text("def rough(trials, values):\n    return 0.1 * values.diff().abs()\n")
    given = ("x.rec.npz", "--model", "all.model.npz")
    assert (
        cli("craft", *given, "--penalty", "mine:rough", "--xi", 1, "--steps", 20, "--schedule", "locked")[0]
        == 0
    )
    assert (
        "matched noise"
        in cli("craft", *given, "--method", "noise", "--like", "x.npz", "--out", "noise.npz")[1]
    )
    assert (
        "none +250 ms"
        in cli("offsets", *given, "--template", "x.npz", "--seconds", "0,0.25", "--defence", "none")[1]
    )
    assert "no budget up to 0.01" in cli("margin", *given, "--most", 0.01, "--steps", 5)[1]
    out = cli(
        "audit", *given, "--defence", "admit", "--schedule", "loop", "--steps", 5, "--out", "audit.json"
    )[1]
    assert "worst live attack" in out and len(json.loads(Path("audit.json").read_text())["tiers"]) == 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train nothing.npz", "nothing.npz does not exist"),
        ("train x.rec.npz --out all.model.npz", "exists; choose another name"),
        ("train x.rec.npz --out x.rec.npz --overwrite", "also an input"),
        ("train x.rec.npz --out no/where.npz", "does not exist"),
        ("train x.rec.npz --arch eegnut", "did you mean 'eegnet'"),
        ("train x.rec.npz --arch sh", "did you mean 'shallow'"),
        ("train x.rec.npz --device cuda:63", "no device cuda:63"),
        ("train x.rec.npz --arch csp --defence guard", "use cancel"),
        ("train mnist.rec.npz --defence cancel", "for images use guard"),
        ("evaluate x.rec.npz --model x.rec.npz", "is a recording, but a model is needed"),
        ("evaluate x.rec.npz --model mi.model.npz", "no channel Fz"),
        (
            "evaluate x.rec.npz --model all.model.npz --template mi.npz",
            "100 Hz, but the template was made for 128 Hz",
        ),
        ("evaluate mi.rec.npz --model mi.model.npz --defence robust", "holds no defence 'robust'"),
        ("evaluate x.rec.npz --model all.model.npz --trials 0", "--trials"),
        ("craft x.rec.npz --model all.model.npz --penalty no:where", "cannot import no:where"),
        ("craft x.rec.npz", "--model"),
    ],
)
def test_wrong_input_exits_2_with_one_line_and_writes_nothing(cli, files, line, message):
    before = sorted(Path().iterdir())
    code, out, err = cli(*line.split())
    assert (
        (code, out) == (2, "")
        and message in err.splitlines()[-1]
        and err.splitlines()[-1].startswith("error: ")
    )
    assert sorted(Path().iterdir()) == before


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(cli, name):
    code, out, _ = cli(name, "--help")
    assert code == 0 and f"stream-uap {name}" in out
