import zipfile
from dataclasses import replace

import numpy as np
import pytest

from stream_uap import InputError, Template, load_recording, load_template
from stream_uap.core import archive
from stream_uap.core.errors import RunError
from stream_uap.core.files import written_whole
from stream_uap.core.template import Budget
from tests.tiny import TASK

TEMPLATE = Template(np.full((4, 80), 0.2), TASK, Budget(0.2), target="left")


@pytest.fixture
def saved(tmp_path):
    TEMPLATE.save(tmp_path / "t.npz")
    return tmp_path / "t.npz"


def rewrite(path, **changes):
    with np.load(path) as arrays:
        contents = dict(arrays)
    np.savez(path, **contents | {name: change(contents[name]) for name, change in changes.items()})


def test_artifacts_come_back_whole(saved, tiny_recording, tmp_path):
    back = load_template(saved)
    assert (back.task, back.budget, back.target) == (TASK, Budget(0.2), "left")
    np.testing.assert_array_equal(back.values, TEMPLATE.values)
    tiny_recording.save(tmp_path / "r.npz")
    again = load_recording(tmp_path / "r.npz")
    assert (again.runs, again.simulated) == (tiny_recording.runs, True)
    np.testing.assert_array_equal(again.signal, tiny_recording.signal)


@pytest.mark.parametrize(
    "build",
    [
        lambda: replace(TEMPLATE, values=TEMPLATE.values * 1.001),
        lambda: replace(TEMPLATE, budget=Budget(3.5, "l2")),
        lambda: replace(TEMPLATE, values=TEMPLATE.values[:1], layout="shared", budget=Budget(3.5, "l2")),
    ],
)
def test_no_template_is_built_over_its_budget(build):
    with pytest.raises(InputError, match="over its budget"):
        build()


def test_no_template_grows_or_loads_over_its_budget(saved):
    with pytest.raises(ValueError, match="WRITEABLE"):
        TEMPLATE.values.flags.writeable = True
    rewrite(saved, values=lambda values: 2 * values)
    with pytest.raises(InputError, match=r"t\.npz.*over its budget"):
        load_template(saved)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "does not exist"),
        (lambda path: path.write_bytes(b""), "truncated"),
        (lambda path: path.write_bytes(path.read_bytes()[:300]), "truncated"),
        (lambda path: path.write_text("0       EDF"), "not a stream-uap file"),
        (lambda path: np.savez(path, x=np.zeros(3)), "not a stream-uap file"),
        (lambda path: rewrite(path, values=lambda values: values * np.nan), "finite"),
        (lambda path: rewrite(path, values=lambda values: values.astype(object)), "damaged"),
        (
            lambda path: rewrite(path, header=lambda h: h.item().replace(b'version":', b'version":9')),
            "upgrade",
        ),
        (lambda path: rewrite(path, header=lambda h: h.item().replace(b'"loop"', b"7")), "schedule.name"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(saved, damage, message):
    damage(saved)
    with pytest.raises(InputError, match=message):
        load_template(saved)


def test_an_archive_past_the_size_limit_is_refused(saved, monkeypatch):
    with zipfile.ZipFile(saved, "a", zipfile.ZIP_DEFLATED) as file:
        file.writestr("padding.npy", bytes(2**21))
    monkeypatch.setattr(archive, "MAX_BYTES", 2**20)
    with pytest.raises(InputError, match="limit"):
        load_template(saved)


def test_the_wrong_kind_says_how_to_make_the_right_one(saved):
    from stream_uap import load_model

    with pytest.raises(InputError, match="is a template, but a model is needed; `stream-uap train`"):
        load_model(saved)


def test_an_output_is_neither_overwritten_unasked_nor_left_half_written(saved):
    before = saved.read_bytes()
    with pytest.raises(InputError, match="--overwrite"):
        TEMPLATE.save(saved)
    with pytest.raises(RunError, match="No space"), written_whole(saved, overwrite=True) as file:
        file.write(b"half")
        raise OSError(28, "No space left on device")
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]
