"""What the checks and benchmarks share: paths, the outside tools, and timing."""

from __future__ import annotations

import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

Arg = str | int | float | Path
ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
CORPUS = SHARED / "corpus"
TRUETILE = Path(os.environ.get("TRUETILE", ROOT / "target/release/truetile"))
# Generated inputs are kept here between runs.
DATA = Path(os.environ.get("TRUETILE_DATA", Path(tempfile.gettempdir()) / "truetile-data"))


def run(*command: Arg, codes: Sequence[int] = (0,), cwd: Path | None = None) -> str:
    """Return a command's standard output; stop with all that it printed on an unexpected exit status."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, check=False, cwd=cwd)
    if done.returncode not in codes:
        raise SystemExit(f"{' '.join(words)} exited {done.returncode}\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}")
    return done.stdout


def expect(holds: bool, failure: str) -> None:
    if not holds:
        raise SystemExit(f"FAILED: {failure}")


@cache
def tools() -> Path:
    """The folder of the outside checks, installed on first use."""
    return Path(run("bash", SHARED / "tools/setup").strip())


def audit(tileset: Path, *options: Arg) -> Any:
    """Measure a tileset's folder with libigl; stop on an understated tile, an inversion or a leaking box."""
    return json.loads(run(tools() / "python", tools() / "audit.py", tileset / "tileset.json", *options))


def validate(tileset: Path) -> None:
    """Stop on any error or warning of the official validator."""
    run("node", tools() / "cesium/validate.cjs", tileset / "tileset.json")


def folder_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


@dataclass(frozen=True)
class Timing:
    wall_s: float
    cpu_s: float
    peak_mib: float


def timed(*command: Arg, runs: int = 1, fresh: Path | None = None) -> Timing:
    """Median times and largest resident size over `runs`, by GNU time. The folder `fresh` is removed before each."""
    timings = []
    for _ in range(runs):
        if fresh and fresh.exists():
            shutil.rmtree(fresh)
        with tempfile.NamedTemporaryFile("r") as report:
            start = time.perf_counter()
            run("/usr/bin/time", "-o", report.name, "-f", "%U %S %M", *command)
            wall = time.perf_counter() - start
            user, system, peak_kib = map(float, report.read().split())
        timings.append(Timing(wall, user + system, peak_kib / 1024))
    return Timing(
        statistics.median(timing.wall_s for timing in timings),
        statistics.median(timing.cpu_s for timing in timings),
        max(timing.peak_mib for timing in timings),
    )


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table."""
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row), "|", flush=True)
