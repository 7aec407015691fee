"""From a raw file to images: partial Fourier, an asymmetric echo, averages and repetitions."""

import h5py
import numpy as np

from mrisbl.linalg.fft import to_image
from mrisbl.simulate.acquire import acquire
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.phantom import phantom
from tests.formats.samples import mrd_xml, readout, save_mrd

SIZE, NOISE = 64, 0.02
FIRST_LINE, FIRST_SAMPLE = 20, 16
TRUTH, MAPS = phantom((SIZE, SIZE)), coil_maps(4, (SIZE, SIZE))


def test_all_four_at_once(cli, rng):
    """The second repetition has four averages of each line, and the first has one."""
    acquisitions = []
    for repetition, average in [(0, 0), (1, 0), (1, 1), (1, 2), (1, 3)]:
        (kspace,) = acquire(TRUTH, MAPS, NOISE, rng)
        counters = {"repetition": repetition, "average": average}
        acquisitions += [
            readout(line, number, center_sample=SIZE // 2 - FIRST_SAMPLE, **counters)
            for number, line in enumerate(kspace[:, FIRST_LINE:, FIRST_SAMPLE:].swapaxes(0, 1))
        ]
    limits = SIZE - FIRST_LINE - 1, SIZE // 2 - FIRST_LINE
    save_mrd("raw.h5", acquisitions, mrd_xml((SIZE, SIZE, 1), limits=limits))
    cli("recon", "raw.h5", "-o", "out", "--threads", 1)
    with h5py.File("out/recon.h5") as result:
        mean, std = (result[name][()].squeeze() for name in ("mean", "magnitude_std"))

    kspace[:, :FIRST_LINE] = kspace[..., :FIRST_SAMPLE] = 0
    zero_filled = np.linalg.norm(to_image(kspace, (-2, -1)), axis=0)
    inside = abs(TRUTH[0]) > 0.2
    misses = abs(abs(np.array([*mean, zero_filled])) - abs(TRUTH))[:, inside]
    once, averaged, plain = np.linalg.norm(misses, axis=1)
    assert averaged < once < 0.7 * plain
    assert std[1, inside].mean() < 0.9 * std[0, inside].mean()
    assert np.mean(misses[:2] < 1.96 * std[:, inside]) > 0.9
