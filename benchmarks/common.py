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


def shared(*parts: str) -> Path:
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
    """The least processor seconds for each job. They take turns, so that all meet the same conditions."""
    timers = [timeit.Timer(job, "import gc; gc.enable()", time.process_time) for job in jobs]
    for job in jobs * 2:
        job()
    repeats = [max(1, int(0.05 / timer.timeit(1))) for timer in timers]
    times = [[timer.timeit(n) / n for timer, n in zip(timers, repeats, strict=True)] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def compare(title: str, ours: Callable[[], Any], peer: Callable[[], Any], rounds: int = 9) -> None:
    own, other = best(ours, peer, rounds=rounds)
    print(f"{title:48} {own * 1e3:10.3f} ms, peer {other * 1e3:10.3f} ms: {other / own:6.2f}x its speed")


def alone(setup: str, job: str) -> tuple[float, float]:
    """The seconds of a job, and the megabytes that it adds to the peak, in a process of its own. Linux only."""
    code = f"{setup}\nfrom benchmarks.common import _measure\n_measure({job!r}, globals())"
    seconds, megabytes = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).split()[-2:]
    return float(seconds), float(megabytes)


def _measure(job: str, names: dict[str, Any]) -> None:
    def peak() -> float:
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024

    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, start = peak(), time.perf_counter()
    exec(job, names)
    print(time.perf_counter() - start, peak() - before)
