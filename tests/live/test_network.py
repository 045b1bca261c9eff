"""The promise that nothing leaves this machine, put to the test in a private network of two hosts."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.live.kit import PATIENCE

NAMESPACE = ["unshare", "--map-root-user", "--net"]


def test_no_packet_leaves_loopback_and_no_other_host_can_pull_a_stream(rig):
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))):
        pytest.skip("needs Linux network namespaces, with unshare, nsenter and ip")
    if subprocess.run([*NAMESPACE, "ip", "link", "add", "type", "veth"], capture_output=True).returncode:
        pytest.skip("this user may not make network namespaces with veth links")
    # A user's own settings, which would announce every stream to the other host.
    (rig.folder / "lsl_api.cfg").write_text(
        "[multicast]\nResolveScope = link\n[lab]\nKnownPeers = {10.9.0.2}\n"
    )
    result = subprocess.run(
        [*NAMESPACE, sys.executable, Path(__file__).with_name("two_hosts.py")],
        cwd=rig.folder,
        env=rig.environment | {"LSLAPICFG": str(rig.folder / "lsl_api.cfg")},
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE,
    )
    assert result.returncode == 0, result.stderr
    seen = json.loads(result.stdout)
    assert seen["rig"]["ports"] >= 5  # four streams and the broker
    assert (seen["rig"]["packets"], seen["rig"]["open"], seen["rig"]["found"]) == (0, 0, 0)
    # The same probes must catch plain pylsl, or they prove nothing.
    assert min(seen["plain pylsl"].values()) > 0
