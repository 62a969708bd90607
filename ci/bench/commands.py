"""Every command, on terrain of 200,000 and 2,000,000 triangles."""

from __future__ import annotations

import tempfile
from pathlib import Path

from bench.formats import SIDES, source
from common import TRUETILE, Arg, Timing, print_table, run, timed


def time_commands(mesh: Path, scratch: Path) -> dict[str, Timing]:
    tiles, lods, out = scratch / "tiles", scratch / "lods", scratch / "out"
    run(TRUETILE, "build", mesh, "-o", tiles)
    run(TRUETILE, "decimate", mesh, "-o", lods)
    levels = sorted(lods.iterdir())
    commands: dict[str, list[Arg]] = {
        "build": [mesh, "-o", out],
        "build --content glb": [mesh, "-o", out],
        "build --compression draco": [mesh, "-o", out],
        "build --compression none": [mesh, "-o", out],
        "build --method sampled": [mesh, "-o", out],
        "decimate": [mesh, "-o", out],
        "measure": [mesh, *levels],
        "emit": [mesh, *levels, "-o", out],
        "assign": [tiles, "-o", out],
        "check": [tiles],
        "check --deep": [tiles],
        "rebuild": [tiles, "-o", out],
        "stream": [tiles],
    }
    return {name: timed(TRUETILE, *name.split(), *rest, runs=3, fresh=out) for name, rest in commands.items()}


def main() -> None:
    timings = []
    for side in SIDES:
        with tempfile.TemporaryDirectory() as scratch:
            timings.append(time_commands(source("binary.ply", side), Path(scratch)))
    small, large = timings
    print_table(
        ["Command", "Small, s", "Large, s", "Large ÷ small", "Peak MiB"],
        (
            [name, f"{few.wall_s:.3f}", f"{many.wall_s:.3f}", f"{many.wall_s / few.wall_s:.1f}", round(many.peak_mib)]
            for name, few, many in zip(small, small.values(), large.values(), strict=True)
        ),
    )


if __name__ == "__main__":
    main()
