import json

import pytest


@pytest.mark.slow
def test_slabs_beat_single_planes(cli):
    printed = json.loads(cli("benchmark", "volume", "--quick", "--json", "--quiet").stdout)
    ((slabs, planes, *_),) = printed["tables"].values()
    assert slabs["error_percent"] < planes["error_percent"]
    assert slabs["in_95_percent_interval"] > 85
