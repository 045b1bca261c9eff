import inspect
import pickle
from dataclasses import replace

import numpy as np
import pytest

import stream_uap
from stream_uap import InputError, adopt, attack, craft, evaluate, load_model, load_recording, load_template

FILES = ("mi.rec.npz", "mi.model.npz", "mi.npz")


def test_file_names_and_the_command_lines_defence_give_the_same_score():
    opened = load_recording(FILES[0]), load_model(FILES[1]), load_template(FILES[2])
    expected = evaluate(*opened, defences="admit", trials=3)
    assert evaluate(*FILES, defence="admit", trials=3) == expected
    assert list(expected["defences"]) == ["admit"]
    assert list(stream_uap.offsets(*FILES, [0.0], defence="none", trials=1)) == [0.0]
    assert attack(*FILES[:2], source=FILES[1], defence="none", trials=2)["trials"] == 2


@pytest.mark.parametrize("name", [name for name in stream_uap.__all__ if name.islower()])
def test_every_option_is_in_the_signature_with_a_type(name):
    signature = inspect.signature(getattr(stream_uap, name))
    assert signature.return_annotation is not signature.empty
    assert all(
        one.kind != one.VAR_KEYWORD and one.annotation != one.empty for one in signature.parameters.values()
    )


def test_the_signature_catches_a_wrong_option():
    bound = inspect.signature(craft).bind(*FILES[:2], xi=0.1, device="cpu")
    assert list(bound.arguments) == ["recording", "model", "xi", "device"]
    with pytest.raises(TypeError, match="epsilon"):
        inspect.signature(craft).bind(*FILES[:2], epsilon=0.1)


def test_an_attack_is_not_handed_the_recording(tiny_recording, tiny_model):
    def nosy(problem, rng):
        raise KeyboardInterrupt(hasattr(problem.request, "recording"))

    with pytest.raises(KeyboardInterrupt, match="False"):
        craft(tiny_recording, tiny_model, method=nosy)


def test_a_verb_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps(evaluate)) is evaluate


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: evaluate(*FILES, trails=3), "did you mean 'trials'"),
        (lambda: evaluate(*FILES, seed=-1), "seed must be from 0"),
        (lambda: attack(*FILES[:2], epsilon=1), "unknown option 'epsilon'"),
        (lambda: evaluate(np.zeros(3), FILES[1]), "got a ndarray; stream_uap.import_recording"),
        (lambda: evaluate(FILES[0], load_template(FILES[2])), "model must be a Model"),
        (lambda: evaluate(FILES[1], FILES[0]), "is a model, but a recording is needed"),
        (lambda: adopt(FILES[0], "mine.onnx", chanels="Cz"), "unknown option 'chanels'"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("verb", "part", "message"),
    [
        (evaluate, "reconstructor.", "defence admit is damaged"),
        (craft, "plain.", "lacks the weight plain"),
    ],
)
def test_a_model_without_a_weight_is_refused_in_one_line(verb, part, message):
    model = load_model(FILES[1])
    kept = {name: array for name, array in model.weights.items() if not name.startswith(part)}
    with pytest.raises(InputError, match=message) as refusal:
        verb(FILES[0], replace(model, weights=kept))
    assert "\n" not in str(refusal.value)


def test_a_stream_defence_without_its_weights_is_refused(tiny_recording, tiny_model):
    kept = {name: array for name, array in tiny_model.weights.items() if not name.startswith("cancel.")}
    with pytest.raises(InputError, match="lacks the weight cancel"):
        evaluate(tiny_recording, replace(tiny_model, weights=kept))


def test_a_model_of_other_shapes_or_without_defences_is_refused(tmp_path):
    model = load_model(FILES[1])
    with pytest.raises(InputError, match="do not fit eegnet"):
        craft(FILES[0], replace(model, weights=dict.fromkeys(model.weights, np.zeros(3))))
    replace(model, parts={}, graphs={}).save(tmp_path / "bare.npz")
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path / "bare.npz")


def test_a_log_never_replaces_an_artifact(tmp_path):
    load_template(FILES[2]).save(path := tmp_path / "own.npz")
    before = path.read_bytes()
    with pytest.raises(InputError, match="is no log of stream-uap"):
        evaluate(*FILES[:2], path, log=path, overwrite=True, trials=1)
    assert path.read_bytes() == before
