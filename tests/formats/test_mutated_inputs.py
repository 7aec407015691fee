"""A spoilt input is read, or refused with a message: no other exception, warning or hang."""

import contextlib
import signal
import warnings

import numpy as np
import pytest

from mrisbl.errors import MrisblError
from tests.formats.mutation import PARSERS

EACH = 10_000 // len(PARSERS) + 1
HANG_SECONDS = 10  # of CPU time, a thousand times what an input needs


@pytest.fixture
def watchdog():
    before = signal.signal(signal.SIGPROF, lambda *_: pytest.fail("hangs"))
    yield lambda: signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
    signal.setitimer(signal.ITIMER_PROF, 0)
    signal.signal(signal.SIGPROF, before)


@pytest.mark.parametrize("count", [20, pytest.param(EACH, marks=pytest.mark.slow)])
@pytest.mark.parametrize("parser", PARSERS)
def test_mutated_inputs_are_read_or_refused(cli, capfd, watchdog, parser, count):
    for seed in range(count):
        watchdog()
        with warnings.catch_warnings(record=True, action="default") as caught:
            try:
                with contextlib.suppress(MrisblError):
                    parser(np.random.default_rng(seed))
            except BaseException as error:
                error.add_note(f"seed {seed}")
                raise
        assert not [str(warning) for warning in caught], f"seed {seed}"
        assert capfd.readouterr() == ("", ""), f"seed {seed}"
