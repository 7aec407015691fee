import errno
import json
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.cluster.support import (
    assert_same_images,
    assert_same_result,
    listing,
    parts,
    record,
    write_scan,
)

RECON = ("recon", "k.h5", "-o", "out")


def test_only_what_is_missing_is_solved(cli, interrupted):
    assert listing("out") == ["recon.partial"]
    assert "--resume" in cli(*RECON, exit_code=2).stderr
    Path("k.h5").rename("moved.h5")
    for _ in range(2):
        assert cli("recon", "moved.h5", "-o", "out", "--resume").stdout == "out\n"
    assert interrupted() == [2, 3]
    assert_same_result("out", "whole")


def test_a_part_that_a_power_cut_spoiled_is_solved_again(cli, interrupted):
    first, second = parts("out")
    first.write_bytes(b"")
    content = second.read_bytes()
    second.write_bytes(content[:4096] + bytes(4096) + content[8192:])
    cli(*RECON, "--resume")
    assert interrupted() == [0, 1, 2, 3]
    assert_same_result("out", "whole")


def test_any_change_is_refused_by_name(cli, interrupted):
    np.save("mask.npy", np.ones((40, 48), bool))
    changes = {"seed": 1, "mask": "mask.npy", "slices": "0-2", "noise": 0.01, "export": "cfl"}
    for folder in ("out", "whole"):
        for name, value in changes.items():
            result = cli("recon", "k.h5", "-o", folder, "--resume", f"--{name}", value, exit_code=2)
            assert f"differs in {name};" in result.stderr
    write_scan("k.h5", seed=1)
    assert "differs in input 1;" in cli(*RECON, "--resume", exit_code=2).stderr
    assert len(parts("out")) == 2 and not interrupted()
    cli(*RECON, "--resume", "--overwrite")
    assert interrupted() == [0, 1, 2, 3]


def test_a_mask_counts_by_its_content_and_its_name_in_the_file(cli):
    write_scan("k.h5", 2)
    full = np.ones((40, 48), bool)
    np.savez("m.npz", a=full, b=full)
    cli(*RECON, "--mask", "m.npz:a", "--shard", "0/2")
    assert "differs in mask" in cli(*RECON, "--mask", "m.npz:b", "--resume", exit_code=2).stderr
    np.savez("m.npz", a=full & (np.arange(48) > 0), b=full)
    assert "differs in mask" in cli(*RECON, "--mask", "m.npz:a", "--resume", exit_code=2).stderr


def test_an_input_that_changes_during_the_run_gives_no_result(cli, before_each_unit):
    write_scan("k.h5")
    before_each_unit(lambda unit: unit.index == (2,) and write_scan("k.h5", seed=1))
    assert "k.h5: changed" in cli(*RECON, "--threads", 1, exit_code=3).stderr
    assert not Path("out").exists()


def test_a_damaged_or_newer_manifest_is_never_built_on(cli, interrupted):
    manifest = Path("out/recon.partial/run.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 3}))
    assert "upgrade" in cli(*RECON, "--resume", exit_code=2).stderr
    manifest.write_text("")
    assert "damaged" in cli("merge", "out", exit_code=3).stderr
    cli(*RECON, "--resume", "--overwrite")
    assert_same_result("out", "whole")


@pytest.mark.parametrize("where", ["unit", "result"])
def test_a_full_disk_loses_nothing(cli, whole, monkeypatch, where):
    def fill(*arguments):
        raise OSError(errno.ENOSPC, "full")

    save = np.savez
    with monkeypatch.context() as patch:
        if where == "unit":
            patch.setattr(np, "savez", lambda f, **a: fill() if parts("out")[1:] else save(f, **a))
        else:
            patch.setattr("mrisbl.formats.containers.nifti._header", fill)
        message = cli(*RECON, "--threads", 1, "--quiet", exit_code=2).stderr
    assert (
        message
        == "mrisbl: out: cannot write (no space left on device); make room, then add --resume\n"
    )
    assert listing("out") == ["recon.partial"] and len(parts("out")) >= 2
    cli(*RECON, "--resume")
    assert_same_result("out", "whole")


def test_an_unwritable_output_is_refused_before_any_work(cli, before_each_unit):
    write_scan("k.h5", 1)
    before_each_unit(pytest.fail)
    assert "k.h5/out: cannot write" in cli("recon", "k.h5", "-o", "k.h5/out", exit_code=2).stderr
    assert "is a file" in cli("recon", "k.h5", "-o", "k.h5", "--resume", exit_code=2).stderr
    if os.geteuid():
        Path("locked").mkdir(0o555)
        assert "permission denied" in cli("recon", "k.h5", "-o", "locked", exit_code=2).stderr


@pytest.mark.parametrize("exports", [[], ["--export", "dicom"]])
def test_replacing_a_result_can_stop_at_any_rename(cli, monkeypatch, exports):
    """A copy of the folder before a rename is what a kill at that moment would leave."""
    write_scan("k.h5", 1, (16, 16), 1)
    cli(*RECON, "--export", "cfl", *exports)
    again, copies = ["--method", "zero-filled", *exports], []

    def watched(rename):
        def call(source, target):
            if Path("out") in (Path(source).parent, Path(target).parent):
                copies.append(shutil.copytree("out", f"killed{len(copies)}"))
            return rename(source, target)

        return call

    monkeypatch.setattr("mrisbl.run.write.draw_summary", lambda path, **_: path.touch())
    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", watched(Path.rename))
        patch.setattr(Path, "replace", watched(Path.replace))
        cli(*RECON, *again, "--overwrite")
    assert len(copies) > 14
    for killed in copies[1:]:
        if Path(killed, "recon.json").exists():
            assert set(listing(killed)) == {*record(killed)["files"], "recon.partial"}
        cli("recon", "k.h5", "-o", killed, *again, "--resume")
        assert_same_images(killed, "out")
        assert listing(killed) == listing("out")


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (OSError(errno.EIO, "I/O error"), 75),
        (OSError(errno.ESTALE, "stale"), 75),
        (MemoryError(), 2),
    ],
)
def test_a_passing_read_error_keeps_the_stored_slices(cli, whole, monkeypatch, fault, code):
    open_file = h5py.File.__init__

    def failing(*arguments, **options):
        if len(parts("out")) == 2:
            raise fault
        open_file(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(h5py.File, "__init__", failing)
        message = cli(*RECON, "--threads", 1, "--quiet", exit_code=code).stderr
    assert "--resume" in message and "damaged" not in message and message.count("\n") == 1
    assert "solving 2; 2 already stored" in cli(*RECON, "--resume").stderr
    assert_same_result("out", "whole")


@pytest.mark.parametrize("when", ["before", "added to ours", "before the merge"])
def test_a_folder_that_we_did_not_write_is_never_replaced(cli, when):
    write_scan("k.h5", 1)
    command = [*RECON, "--method", "zero-filled", "--export", "dicom", "--overwrite"]
    if when == "added to ours":
        cli(*command)
        cli(*command)
    if when == "before the merge":
        cli(*command, "--shard", "0/1")
        command = ["merge", "out"]
    Path("out/dicom").mkdir(parents=True, exist_ok=True)
    Path("out/dicom/scanner.dcm").write_text("the only copy")
    assert "did not write" in cli(*command, exit_code=2).stderr
    assert Path("out/dicom/scanner.dcm").read_text() == "the only copy"


@pytest.mark.parametrize("name", ["recon.h5", "dicom/k.h5", "recon.partial/k.h5"])
def test_an_input_in_the_output_folder_is_never_replaced(cli, name):
    Path("out", name).parent.mkdir(parents=True)
    write_scan(f"out/{name}", 1)
    Path("link.h5").symlink_to(f"out/{name}")
    for spelling in (f"out/{name}", "link.h5"):
        options = ["-o", "out", "--overwrite", "--resume", "--export", "dicom"]
        assert "is an input" in cli("recon", spelling, *options, exit_code=2).stderr
    assert listing("out") == [Path(name).parts[0]] and Path("link.h5").exists()
