import os

import pytest

import tnlang as tn
from tnlang.files import replacing


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "spec.tn"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:  # noqa: PT012
        file.write(b"new")
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("spec.tn", "old")]


def test_links_and_permissions_survive(tmp_path):
    path, link = tmp_path / "spec.tn", tmp_path / "link.tn"
    path.write_text("old")
    path.chmod(0o600)
    link.symlink_to(path)
    with replacing(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), path.read_text(), path.stat().st_mode & 0o777) == (
        True,
        "new",
        0o600,
    )


def test_private_contents_are_never_open_to_others(tmp_path):
    path = tmp_path / "spec.tn"
    path.touch(0o600)
    with replacing(path):
        assert [file.stat().st_mode & 0o777 for file in tmp_path.iterdir()] == [0o600, 0o600]


def test_a_pipe_or_device_is_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.tn")
    with pytest.raises(tn.DataError, match="not a regular file"):
        tn.parse("node c()").save(pipe)
    assert pipe.is_fifo()
