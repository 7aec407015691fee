import numpy as np

from mrisbl.formats.result import open_result, result_writer
from mrisbl.scan import Reconstruction, Scan


def test_slabs_with_one_set_of_maps_have_their_mean_as_the_first_set(tmp_path):
    scan = Scan("test", {"contrast": 2, "z": 3, "y": 4, "x": 12}, None, crop=(3, 4, 6))
    mean, sets = np.ones((2, 3, 4, 4)), np.full((2, 2, 3, 4, 2), 5)
    with result_writer(tmp_path / "recon.h5", scan, [()], slab_width=4) as writer:
        writer.write((), Reconstruction(mean), np.ones(1, bool), range(3, 7))
        writer.write((), Reconstruction(7 * mean[..., :2], sets=sets), None, range(7, 9))
    result = open_result(tmp_path)
    assert result.datasets["sets"].axes == ("contrast", "set", "z", "y", "x")
    assert result.read_unit("mean", ())[1, 2, 3].tolist() == [1, 1, 1, 1, 7, 7]
    assert result.read_unit("sets", ())[1, :, 2, 3].tolist() == [
        [1] * 4 + [5] * 2,
        [0] * 4 + [5] * 2,
    ]


def test_a_result_says_which_units_failed_and_why(tmp_path):
    scan = Scan("test", {"slice": 9, "y": 4, "x": 4}, None)
    good = Reconstruction(*np.ones((4, 1, 4, 4)))
    with result_writer(tmp_path / "recon.h5", scan, [(2,), (7,)]) as writer:
        writer.write((7,), good.failed("It moved."), None)
        writer.write((2,), good, None)
    result = open_result(tmp_path)
    assert (result.verdict, result.failures) == ("failed", {(1,): "It moved."})
    assert result.unit_name((1,)) == "slice 7"
    assert np.isinf(result.read("variance")).all((1, 2)).tolist() == [False, True]
