"""Textured builds beside photo-tiler, if it is on PATH, and bytes against picture quality beside Metashape.

LA_MAJOR_OBJ names La Major's full detail as one OBJ, and LA_MAJOR the folder of Metashape's tileset of it.
The parts that need them are skipped when they are not set.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import statistics
import tempfile
from pathlib import Path

import numpy as np

from common import TRUETILE, Arg, Timing, folder_bytes, print_table, run, timed, tools
from survey import survey_obj


def race(source: Path, out: Path, rounds: int) -> list[list[object]]:
    commands: dict[str, list[Arg]] = {"truetile": [TRUETILE, "build", source, "-o", out]}
    if shutil.which("photo-tiler"):
        commands["photo-tiler"] = ["photo-tiler", "-i", source, "-o", out, "--units", "m"]
    timings: dict[str, list[Timing]] = {name: [] for name in commands}
    sizes = {}
    # In turns, so that a slow spell of the machine falls on both alike.
    for _ in range(rounds):
        for name, command in commands.items():
            timings[name].append(timed(*command, fresh=out))
            sizes[name] = folder_bytes(out) / 1e6
    wall = {name: statistics.median(timing.wall_s for timing in runs) for name, runs in timings.items()}
    return [
        [source.stem, name, wall[name], wall[name] / wall["truetile"], statistics.median(t.cpu_s for t in runs)]
        + [round(max(timing.peak_mib for timing in runs)), sizes[name]]
        for name, runs in timings.items()
    ]


def cost_of_viewing(tileset: Path, reference: Path) -> list[float]:
    """Megabytes fetched, then resident, at 24 and 26 dB; NaN where the thresholds tried do not span that."""
    command: list[Arg] = [tools() / "python", tools() / "quality.py", tileset / "tileset.json", "--sse", 48, 32, 16, 8]
    curve = json.loads(run(*command, "--reference", reference / "tileset.json"))["curve"]
    psnr = [point["psnr"] for point in curve]
    return [
        float(np.exp(np.interp(goal, psnr, np.log([point[key] for point in curve]), np.nan, np.nan)) / 1e6)
        for key in ("bytes", "resident_bytes")
        for goal in (24, 26)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--gigapixels", action="store_true", help="also build 2 gigapixels with --memory 2GiB")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "out"
        sources = [Path(path) for path in [os.environ.get("LA_MAJOR_OBJ")] if path] + [survey_obj()]
        rows = [row for source in sources for row in race(source, out, args.rounds)]
        print_table(["Input", "Tool", "Wall s", "÷ truetile", "CPU s", "Peak MiB", "Output MB"], rows)
        if args.gigapixels:
            large = timed(TRUETILE, "build", survey_obj(texels=29), "-o", out, "--memory", "2GiB", fresh=out)
            print(f"\n2 gigapixels: {large.wall_s:.0f} s, {large.peak_mib:.0f} MiB")
        if reference := os.environ.get("LA_MAJOR"):
            shutil.rmtree(out)
            run(TRUETILE, "build", Path(reference) / "tileset.json", "-o", out)
            tilesets = {"truetile": out, "Metashape": Path(reference)}
            print()
            print_table(
                ["Tool", "MB fetched at 24 dB", "At 26 dB", "MB resident at 24 dB", "At 26 dB"],
                [[name, *cost_of_viewing(tileset, Path(reference))] for name, tileset in tilesets.items()],
            )


if __name__ == "__main__":
    main()
