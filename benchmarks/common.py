"""Timing, and where the real data and the peers are."""

import importlib
import os
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
TURN_SECONDS = 0.05  # a quick job is repeated to fill one turn


def shared(*parts: str) -> Path:
    """A path in the reference data. The benchmark ends, and says why, where it is absent."""
    path = Path(os.environ.get("PIX2SEQ_TOK_SHARED", ROOT.parent / "shared"), *parts)
    if not path.exists():
        print(f"Skipped: {path} is absent. Set PIX2SEQ_TOK_SHARED.")
        sys.exit()
    return path


def pix2poly(bins: int, size: int) -> Any:
    """Pix2Poly's own class."""
    sys.path.insert(0, str(shared("references")))
    return importlib.import_module("pix2poly_tokenizer").Tokenizer(1, bins, size, size, max_len=10**6)


def best(*jobs: Callable[[], Any], rounds: int = 9) -> list[float]:
    """Time several jobs. They take turns, so that all meet the same conditions.

    Args:
        jobs: Functions without arguments. Each runs twice before it is timed, to compile and to fill caches.
        rounds: How many turns each job gets.

    Returns:
        The least processor seconds that one call of each job took.
    """
    timers = [timeit.Timer(job, "import gc; gc.enable()", time.process_time) for job in jobs]
    for job in jobs * 2:
        job()
    repeats = [max(1, int(TURN_SECONDS / timer.timeit(1))) for timer in timers]
    least = [float("inf")] * len(jobs)
    for _ in range(rounds):
        for index, timer in enumerate(timers):
            least[index] = min(least[index], timer.timeit(repeats[index]) / repeats[index])
    return least


def compare(title: str, job: Callable[[], Any], peer: Callable[[], Any], rounds: int = 9) -> None:
    """Print the times of a job and of a peer that does the same, and their ratio."""
    seconds, peer_seconds = best(job, peer, rounds=rounds)
    times = f"{seconds * 1e3:10.3f} ms, peer {peer_seconds * 1e3:10.3f} ms"
    print(f"{title:48} {times}: {peer_seconds / seconds:6.2f}x its speed")


def alone(setup: str, job: str) -> tuple[float, float]:
    """Measure a job in a process of its own. This works on Linux only.

    Args:
        setup: Python code that runs first, and is not measured.
        job: The Python code to measure.

    Returns:
        The job's processor seconds, and the megabytes that it adds to the process's peak.
    """
    code = f"{setup}\nfrom benchmarks.common import _measure\n_measure({job!r}, globals())"
    seconds, megabytes = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).split()[-2:]
    return float(seconds), float(megabytes)


def peak_megabytes() -> float:
    """The most memory that this process has held. This works on Linux only."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def _measure(job: str, names: dict[str, Any]) -> None:
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    peak_before = peak_megabytes()
    start = time.process_time()
    exec(job, names)
    print(time.process_time() - start, peak_megabytes() - peak_before)
