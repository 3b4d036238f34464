"""What only a real process shows: terminals, signals, full disks and clusters."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tnlang as tn
from tnlang.cli import options
from tnlang.runtime import slicing

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs terminals and signals")

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(tn.__file__).parents[1])}
MATRIX = "dim m, n; rank R = 3; leg i : m; leg j : n; edge r : R; node U(i, r); node V(r, j)"


def tnlang_after(setup, line):
    """Run the command in a process of its own, after some Python statements."""
    script = f"{setup}\nfrom tnlang.cli import main\nmain({line.split()!r})"
    command = [sys.executable, "-B", "-c", script]
    return subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=100)


def test_check_imports_nothing_heavy():
    setup = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    done = tnlang_after(setup, "check ring.tn")
    assert done.returncode == 0
    assert {"lark", "numpy", "scipy", "cotengra", "tqdm"} & set(done.stdout.split()) == {"lark"}


def test_a_terminal_shows_a_live_line_and_ctrl_c_saves_the_model():
    import pty
    import termios

    np.save("noise.npy", np.random.default_rng(0).standard_normal((7,) * 5))
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    line = "-m tnlang fit noise.npy ring.tn --restarts 2000 --time-limit 60 -o m.npz"
    with subprocess.Popen(
        [sys.executable, *line.split()],
        env=ENVIRONMENT,
        stdout=subprocess.PIPE,
        stderr=terminal,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(terminal)
        shown = b""
        while b"error" not in shown:
            shown += os.read(screen, 1024)
        process.send_signal(signal.SIGINT)
        with contextlib.suppress(OSError):  # how Linux ends a terminal's output
            while more := os.read(screen, 1024):
                shown += more
        assert b"stop reason: interrupted" in process.stdout.read()
    os.close(screen)
    assert process.returncode == 130
    assert b"sweep" in shown
    assert b"Traceback" not in shown
    assert tn.load_model("m.npz").error < 1


# Writes past 60 bytes then fail as on a full disk, or kill the process midway.
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (60, 60))"
KILL = f"{FULL_DISK}; import signal; signal.signal(signal.SIGXFSZ, signal.SIG_DFL)"


@pytest.mark.parametrize(
    ("setup", "line", "file"),
    [
        (FULL_DISK, "run matmul.tn --random -o old.npy", "old.npy"),
        (FULL_DISK, "fit x.npy s.tn -o old.npz", "old.npz"),
        (KILL, "search x.npy s.tn --tol 0.1 --method ranks --write", "s.tn"),
    ],
    ids=["full disk, run", "full disk, fit", "kill, search"],
)
def test_a_failed_write_leaves_the_old_file(setup, line, file):
    np.save("x.npy", np.ones((4, 5)))
    for name in ("s.tn", file):
        Path(name).write_text(MATRIX)
    before = set(os.listdir())
    done = tnlang_after(setup, line)
    assert Path(file).read_text() == MATRIX
    if setup == KILL:
        assert done.returncode == -signal.SIGXFSZ
    else:
        assert (done.returncode, done.stderr) == (1, f"error: {file}: File too large\n")
        assert set(os.listdir()) == before


def test_scheduler_shares_out_the_slices(tnlang, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(slicing, "_SHORTEST_TASK", 1)  # so that a small job is worth sharing
    line = "run ring.tn --random --memory-limit 145kB"
    with (
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        ) as cluster,
    ):
        tnlang(f"{line} --scheduler {cluster.scheduler_address} -o shared.npy")
        assert cluster.scheduler.n_tasks > 0
    tnlang(f"{line} -o alone.npy")
    np.testing.assert_array_equal(np.load("shared.npy"), np.load("alone.npy"))


def test_a_scheduler_that_does_not_answer(tnlang, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(options, "_SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as held:  # ours, and not listening
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        assert address in tnlang(f"run ring.tn --random --scheduler {address}", 1).stderr
