import os
import resource
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pix2seq_tok._base.files import replacing, replacing_all


def write(path, content=b"new"):
    with replacing(path) as file:
        file.write(content)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(("step", "turn"), [("fsync", turn) for turn in range(3)] + [("move", i) for i in range(4)])
def test_a_failure_at_any_step_changes_no_file(tmp_path, monkeypatch, step, turn):
    write(tmp_path / "a", b"old a"), write(tmp_path / "c", b"old c")
    owner, name = (os, "fsync") if step == "fsync" else (Path, "replace")
    original, calls = getattr(owner, name), iter(range(9))

    def failing(*arguments):
        if next(calls) == turn:
            raise OSError("no space left")
        return original(*arguments)

    monkeypatch.setattr(owner, name, failing)
    with pytest.raises(OSError, match="no space"), replacing_all([tmp_path / name for name in "abc"]) as files:
        for file in files:
            file.write(b"new")
    assert contents(tmp_path) == {"a": b"old a", "c": b"old c"}


def test_success_leaves_the_files_and_nothing_else(tmp_path):
    names = ["a", "b" * 250]
    for content in (b"old", b"new"):
        with replacing_all([tmp_path / name for name in names]) as files:
            for file in files:
                file.write(content)
    assert contents(tmp_path) == dict.fromkeys(names, b"new")


def test_links_and_permissions_stay(tmp_path):
    (tmp_path / "link").symlink_to("runs/7/file")
    write(tmp_path / "link", b"old")
    (tmp_path / "runs/7/file").chmod(0o640)
    write(tmp_path / "link")
    assert (tmp_path / "link").is_symlink() and contents(tmp_path / "runs/7") == {"file": b"new"}
    assert stat.S_IMODE((tmp_path / "link").stat().st_mode) == 0o640


def test_a_read_only_file_is_refused(tmp_path, monkeypatch):
    write(tmp_path / "a", b"old")
    (tmp_path / "a").chmod(0o444)
    monkeypatch.setattr(os, "access", lambda path, _: bool(path.stat().st_mode & 0o200))  # root may write anything
    with pytest.raises(PermissionError, match="read-only"):
        write(tmp_path / "a")
    assert contents(tmp_path) == {"a": b"old"}


def test_a_pipe_gets_the_bytes(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write(tmp_path / "pipe")
    assert os.read(reader, 9) == b"new"
    os.close(reader)


def test_threads_never_mix_their_bytes(tmp_path):
    versions = [bytes([i]) * 50_000 for i in range(20)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda content: write(tmp_path / "a", content), versions))
    assert contents(tmp_path) in [{"a": version} for version in versions]


def test_a_full_disk_names_the_file_and_leaves_no_partial_one(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, limits[1]))
    try:
        with pytest.raises(OSError, match="weights.bin could not be written"):
            write(tmp_path / "weights.bin", bytes(2 * 10**6))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == {}
