import sys

import numpy as np
import pytest

from mrisbl.benchmark.measure import allocated_mb, measure_command
from mrisbl.errors import MrisblError


def test_peak_memory_is_that_of_the_program_and_its_children():
    ballast = np.ones(200_000_000, np.uint8)
    hold = "import time; held = b'x' * 50_000_000; time.sleep(1)"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-S', '-c', {hold!r}])"
    assert 50 < measure_command([sys.executable, "-S", "-c", parent]).peak_mb < ballast.nbytes / 1e6


def test_failure_gives_the_programs_last_words():
    with pytest.raises(MrisblError, match="no such scan"):
        measure_command([sys.executable, "-S", "-c", "raise SystemExit('no such scan')"])


def test_a_call_s_peak_counts_what_it_has_freed():
    assert allocated_mb(lambda: np.ones(1_000_000).sum()) == pytest.approx(8, abs=0.1)
