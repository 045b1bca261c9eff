from contextlib import closing

import pytest

from tests.live.kit import Rig


@pytest.fixture
def rig(tmp_path):
    with closing(Rig(tmp_path)) as rig:
        yield rig
