import os
import sys

import numpy as np
import pytest

from mrisbl.benchmark.measure import in_fresh_process, measure_command
from mrisbl.errors import MrisblError


def test_peak_memory_is_the_childs_own():
    ballast = np.ones(200_000_000, np.uint8)
    cost = measure_command([sys.executable, "-S", "-c", "print(len(b'x' * 50_000_000))"])
    assert 50 < cost.peak_mb < ballast.nbytes / 1e6


def test_failure_gives_the_programs_last_words():
    with pytest.raises(MrisblError, match="no such scan"):
        measure_command([sys.executable, "-S", "-c", "raise SystemExit('no such scan')"])


def test_call_runs_elsewhere():
    assert in_fresh_process(os.getpid) != os.getpid()
    assert in_fresh_process(divmod, 7, 2) == (3, 1)
