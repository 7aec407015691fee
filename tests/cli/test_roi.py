import csv
import io
import json

import h5py
import nibabel
import numpy as np
import pytest

from mrisbl.formats.exports import export

AFFINE = np.array([[0, -1.5, 0, 20], [2, 0, 0, -7], [0, 0, 4, 3], [0, 0, 0, 1.0]])
SHAPE = (3, 2, 10, 10)  # slice, contrast, y, x: square, so that no shape betrays a transposition
MAGNITUDE = np.random.default_rng(0).uniform(50, 100, SHAPE).astype(np.float32)
LABELS = np.zeros((3, 10, 10), np.int16)
LABELS[:2, 1:3, 4:9], LABELS[2, 5:, :2] = 7, 300


def write_result(slices=(0, 1, 2), affine=AFFINE, draws=True, std=0.0):
    """The four draws move each slice as a whole, by ±1, and no two slices are correlated."""
    signs = np.array([[1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]])
    arrays = {"mean": MAGNITUDE + 0j, "magnitude_std": np.broadcast_to(std, SHAPE)}
    if draws:
        arrays["draws"] = np.multiply.outer(signs, np.ones(SHAPE[1:], complex))
    with h5py.File("recon.h5", "w") as file:
        file.attrs.update(format_version=1, slices=slices)
        if affine is not None:
            file.attrs["affine"] = affine
        for name, values in arrays.items():
            file[name] = values
            file[name].attrs["axes"] = f"slice,{'draw,' * (name == 'draws')}contrast,y,x"


@pytest.fixture
def roi(cli):
    write_result()
    np.save("labels.npy", LABELS)

    def run(*options, labels=("labels.npy", "--axes", "slice,y,x"), exit_code=0):
        done = cli("roi", "recon.h5", "--labels", *labels, *options, exit_code=exit_code)
        return done.stderr if exit_code else done.stdout

    return run


def save_nifti(values, affine=AFFINE):
    nibabel.save(nibabel.Nifti1Image(values, affine), "labels.nii.gz")
    return ["labels.nii.gz"]


def test_regions_span_slices_whose_errors_are_independent(roi):
    rows = json.loads(roi("--json"))["regions"]
    assert [(r["label"], r["contrast"], r["pixels"]) for r in rows] == [
        (7, 0, 20), (7, 1, 20), (300, 0, 10), (300, 1, 10)
    ]  # fmt: skip
    for row, std in zip(rows, [0.5**0.5] * 2 + [1] * 2, strict=True):
        mean = MAGNITUDE[:, row["contrast"]][row["label"] == LABELS].mean()
        expected = [mean, std, mean - 2.776445 * std, mean + 2.776445 * std]
        assert [row[key] for key in ("mean", "std", "low95", "high95")] == pytest.approx(expected)
    assert list(csv.DictReader(io.StringIO(roi()), list(rows[0])))[1:] == [
        {key: str(value) for key, value in row.items()} for row in rows
    ]


@pytest.mark.parametrize("turn", [[[0, 1], [1, 1], [2, 1]], [[2, -1], [0, 1], [1, -1]]])
def test_nifti_labels_are_placed_by_their_affine(roi, turn):
    image = nibabel.Nifti1Image(LABELS.T, AFFINE).as_reoriented(np.array(turn))
    assert roi(labels=save_nifti(np.asarray(image.dataobj), image.affine)) == roi()


@pytest.mark.parametrize("slices", [(1, 3, 5), (0, 1, 4)])
def test_labels_fit_chosen_slices_if_drawn_on_the_result_or_the_whole_scan(roi, tmp_path, slices):
    write_result(slices)
    whole = np.full((6, 10, 10), 9, np.int16)
    whole[list(slices)] = LABELS
    assert roi(labels=save_nifti(whole.T)) == roi()
    export(tmp_path / "recon.h5", tmp_path, ["nifti"])
    mean = nibabel.load("mean.nii.gz")
    drawn = np.zeros(mean.shape[:3], np.int16)
    drawn[..., np.isfinite(mean.get_fdata()[0, 0, :, 0])] = LABELS.T
    nibabel.save(nibabel.Nifti1Image(drawn, mean.affine, mean.header), "drawn.nii")
    assert roi(labels=["drawn.nii"]) == roi()


def test_without_a_position_nifti_labels_follow_the_voxels_of_the_result(roi):
    write_result(affine=None)
    assert roi(labels=save_nifti(LABELS.T, np.diag([-1, -1, 1, 1]))) == roi()
    drawn = nibabel.Nifti1Image(
        LABELS.T, nibabel.Nifti1Image(LABELS.T, None).header.get_best_affine()
    )
    assert roi(labels=save_nifti(LABELS.T, drawn.affine)) == roi()
    turned = nibabel.as_closest_canonical(drawn)
    assert "--axes" in roi(labels=save_nifti(turned.get_fdata(), turned.affine), exit_code=2)


@pytest.mark.parametrize(
    ("affine", "cause"),
    [
        (AFFINE + np.eye(4, k=3) * 0.7, "do not lie"),
        (AFFINE @ np.diag([0.5, 1, 1, 1]), "do not lie"),
        (AFFINE @ np.diag([-1, 1, 1, 1]), "do not lie"),
        (AFFINE @ (np.eye(4) + 0.05 * np.eye(4, k=-1) * [1, 0, 0, 0]), "do not lie"),
        (None, "--axes x,y,slice"),
    ],
)
def test_labels_that_lie_elsewhere_are_refused_unless_their_axes_are_named(roi, affine, cause):
    labels = save_nifti(LABELS.T, affine)
    assert cause in roi(labels=labels, exit_code=2 if affine is None else 3)
    assert roi("--axes", "x,y,slice", labels=labels) == roi()


@pytest.mark.parametrize(
    ("values", "axes", "code", "cause"),
    [
        (LABELS, None, 2, "not labelled"),
        (LABELS[0], None, 3, "the result has slice 3"),
        (LABELS / 2, "slice,y,x", 3, "holds 3.5"),
        (-LABELS, "slice,y,x", 3, "holds -7"),
        (np.where(LABELS, LABELS, np.nan), "slice,y,x", 3, "holds nan"),
        (0 * LABELS, "slice,y,x", 3, "labels no pixel"),
    ],
)
def test_bad_labels_are_refused(roi, values, axes, code, cause):
    np.save("bad.npy", values)
    assert cause in roi(labels=["bad.npy", *["--axes", axes] * bool(axes)], exit_code=code)


def test_a_result_without_draws_says_how_to_get_them(roi):
    write_result(draws=False)
    assert "--save-draws" in roi(exit_code=3)


def test_a_region_that_was_partly_unmeasured_has_no_figures(roi):
    write_result(std=np.array([[0, np.inf], [0, 0], [0, 0]])[..., None, None])
    rows = json.loads(roi("--json"))["regions"]
    assert [row["mean"] is None for row in rows] == [False, True, False, False]


def test_regions_in_a_failed_slice_have_no_figures_and_the_cause_is_given(cli, roi):
    write_result(slices=(1, 3, 5), std=np.array([0, 0, np.inf])[:, None, None, None])
    with h5py.File("recon.h5", "a") as file:
        file.attrs.update(format_version=2, verdict="failed", failures='[[[2], "it moved"]]')
    done = cli("roi", "recon.h5", "--labels", "labels.npy", "--axes", "slice,y,x", "--json")
    record = json.loads(done.stdout)
    assert [row["mean"] is None for row in record["regions"]] == [False, False, True, True]
    assert record["failures"] == {"slice 5": "it moved"}
    assert "slice 5: it moved" in done.stderr
    np.save("labels.npy", LABELS == 7)
    assert json.loads(roi("--json"))["failures"] == {}


@pytest.mark.parametrize(
    "text",
    [
        '7,"Größe, left"\n300,CSF',
        '\ufeffMy atlas;\r\nlabel;name\r\n7;Größe, left;\r\n;\r\n"300";"CSF"\r\n',
        "# regions\n7 Größe, left\n300 CSF 10 20 30 0\n",
        '  7  255 0 0  1 1 1  "Größe, left"\n300\tCSF\n',
    ],
)
def test_names_come_from_tables_and_colour_tables(roi, tmp_path, text):
    (tmp_path / "names.txt").write_bytes(text.encode())
    rows = json.loads(roi("--names", "names.txt", "--json"))["regions"]
    assert [row["name"] for row in rows[::2]] == ["Größe, left", "CSF"]


@pytest.mark.parametrize("name", ["=1+1", "@x", "-a", "007", "1-2", "1e5", "SEPT2", "true"])
def test_names_stay_text_in_spreadsheets(roi, tmp_path, name):
    (tmp_path / "names.csv").write_text(f"7,{name}\n300,3rd ventricle")
    assert roi("--names", "names.csv", "-o", "out.csv") == "out.csv\n"
    rows = list(csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text())))
    assert [row["name"] for row in rows[::2]] == [f"'{name}", "3rd ventricle"]
    assert "--overwrite" in roi("-o", "out.csv", exit_code=2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("7,a\n7,b", "line 2"), ("liver,7", "no names"), ("0,7,liver", "two numbers")],
)
def test_bad_names_are_refused(roi, tmp_path, text, cause):
    (tmp_path / "names.csv").write_text(text)
    assert cause in roi("--names", "names.csv", exit_code=3)


def test_it_reads_what_recon_saves(cli, rng):
    image = 1 + np.hypot(*np.indices((32, 40)) / 32)
    np.save("image.npy", image + 0.01 * rng.normal(size=(32, 40, 2)) @ [1, 1j])
    labels = np.zeros(image.shape, bool)
    labels[8:14, 20:30] = True
    np.save("labels.npy", labels)
    cli("recon", "image.npy", "--coil-images", "--noise", 0.014, "--save-draws", "-o", "out")
    (row,) = json.loads(cli("roi", "out", "--labels", "labels.npy", "--json").stdout)["regions"]
    assert row["std"] == pytest.approx(0.01 / 60**0.5, rel=0.6)
    assert abs(row["mean"] - image[labels].mean()) < 3 * row["std"]
