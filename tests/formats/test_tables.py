import numpy as np
import pytest
import scipy.io
import scipy.sparse

from mrisbl.errors import DataError, UsageError
from mrisbl.formats.tables import read_table

FEATURES = np.array([[1.5, 1200], [-0.25, 3], [0, 4.125]])
LABELS = [1, -1, 1]
CLEAN = "a,b,class\n1.5,1200,yes\n-0.25,3,no\n0,4.125,yes\n"


def saved(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "cases.csv"
    path.write_bytes(text.encode(encoding))
    return path


def assert_read(table):
    np.testing.assert_array_equal(scipy.sparse.csr_array(table.features).toarray(), FEATURES)
    np.testing.assert_array_equal(table.labels, LABELS)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.partition("\n")[2],
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n\n"),
        CLEAN.replace("yes", "Yes ", 1).replace("-", "−"),
        CLEAN.replace("a,b", "400,410"),
        CLEAN.replace("yes", "10").replace("no", "2.0"),
        CLEAN.replace("yes", "TRUE").replace("no", "false"),
        CLEAN.replace("a,b,class", "0,1,2").replace("yes", "1").replace("no", "0"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        "Trial of May,,\n# a, b and c\n" + CLEAN + "\nExported today\n",
        ",a,b,class\n0,1.5,1200,yes\n1,-0.25,3,no\n2,0,4.125,yes\n",
    ],
)
def test_a_table_reads_the_same_however_it_is_saved(tmp_path, text):
    assert_read(read_table(saved(tmp_path, text)))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(tmp_path, encoding):
    assert_read(read_table(saved(tmp_path, CLEAN.replace("a,b", "µ,é"), encoding)))


def test_the_label_can_be_named(tmp_path):
    path = saved(tmp_path, "Class,a,b\nyes,1.5,1200\nno,-0.25,3\nyes,0,4.125\n")
    assert_read(read_table(path, "class"))
    with pytest.raises(UsageError, match="0 columns called 'kind'"):
        read_table(path, "kind")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(",3,", ",,"), "line 3, column b is empty"),
        (CLEAN.replace(",3,", ",NaN,"), "line 3, column b holds 'NaN'"),
        (CLEAN.replace(",3,", ",1e999,"), "line 3, column b"),
        (CLEAN.replace(",3,", ","), "line 3 has 2 cells"),
        (CLEAN.replace(",3,", ",3,5,"), "line 3 has 4 cells"),
        (CLEAN.replace("-0.25", "#N/A"), "line 3, column a"),
        (CLEAN.replace("no", ""), "line 3, column class is empty"),
        (CLEAN.replace("no", "yes"), "two classes, not 1"),
        (CLEAN + "1,2,maybe\n", "two classes, not 3"),
        (CLEAN + "1.", "line 5 has 1 cells"),
        ("?,1,yes\n" + CLEAN.partition("\n")[2], "line 1, column 1"),
        ("a;b;c\n1,234;2;x\n5;6;y\n", "line 2, column a holds 1,234, which can be read two"),
        (CLEAN.replace("1200", '"1,200"'), "two ways"),
        ("a;b;c\n1,5;1.200;x\n5;6;y\n", "two ways"),
        ("some words\n", "holds no table"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(DataError, match=rf"cases\.csv: .*{message}"):
        read_table(saved(tmp_path, text))


@pytest.mark.parametrize("stored", [FEATURES, FEATURES.T, scipy.sparse.csc_array(FEATURES)])
def test_matlab(tmp_path, stored):
    scipy.io.savemat(tmp_path / "cases.mat", {"B": stored, "c": np.int16(LABELS), "year": 2009})
    table = read_table(tmp_path / "cases.mat")
    assert scipy.sparse.issparse(table.features) == scipy.sparse.issparse(stored)
    assert_read(table)


def test_two_vectors_need_a_name(tmp_path):
    np.savez(tmp_path / "cases.npz", x=FEATURES, y=LABELS, ids=[1, 2, 3])
    with pytest.raises(UsageError, match="--label"):
        read_table(tmp_path / "cases.npz")
    assert_read(read_table(tmp_path / "cases.npz", "y"))


def test_adult(scans):
    table = read_table(scans / "adult_a9a.mat")
    assert table.features.shape == (32561, 123)
    assert np.count_nonzero(table.labels > 0) == 7841
