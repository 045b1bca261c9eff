"""What other machines do, brought about on this one."""

import shutil
import socket
from importlib.util import find_spec
from pathlib import Path

from stream_uap.live.transport import discovery
from tests.live import kit


def test_demo_equals_evaluate_even_where_pylsls_wheel_holds_no_liblsl(rig):
    bare = rig.folder / "site" / "pylsl"
    shutil.copytree(Path(find_spec("pylsl").origin).parent, bare, ignore=shutil.ignore_patterns("liblsl.so*"))
    rig.environment["PYTHONPATH"] = str(bare.parent)
    demo = rig.start("demo", "--speed", "max", "--json", "--log", rig.log, "--seed", 3, "--trials", 50)
    summary = demo.summary()
    assert (summary["trials"], summary["lost"], summary["simulated"]) == (50, 0, True)
    assert kit.decisions(rig.log) == rig.offline(seed=3, trials=50)


def test_doctor_explains_a_broken_liblsl_and_a_broken_torch(rig):
    (rig.folder / "torch.py").write_text("raise OSError('a DLL is missing')")
    rig.environment |= {"PYLSL_LIB": str(rig.folder / "torch.py"), "PYTHONPATH": str(rig.folder)}
    said = " ".join(rig.start("doctor", python=["-P"]).ends(1).out.split())
    assert "a DLL is missing" in said and "pylsl cannot load its library" in said
    assert "PYLSL_LIB" in rig.start("replay", python=["-P"]).ends(1).err.splitlines()[-1]


def test_a_query_that_nobody_passes_on_finds_nothing(monkeypatch):
    with socket.socket(type=socket.SOCK_DGRAM) as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(discovery, "DISCOVERY_PORT", deaf.getsockname()[1])
        assert not discovery.answers_default_query("stream", 0.01)
        assert deaf.recv(100).startswith(b"LSL:shortinfo\r\nname='stream'")


def test_redirected_output_survives_a_windows_code_page(rig):
    rig.environment["PYTHONIOENCODING"] = "cp1252"
    files = "r.rec.npz", "--model", "m.model.npz", "--template", "t.npz"
    assert "L∞" in rig.python("-P", "-m", "stream_uap", "evaluate", *files).ends().out
