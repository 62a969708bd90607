"""Builds of any size: 20 M and 200 M triangles in 2 GiB, an update of one block in 100, and a workflow's serial share.

Needs about 30 GB of disk. Name parts to run only those: large, update, serial.
"""

from __future__ import annotations

import math
import sys
import tempfile
from pathlib import Path

from common import DATA, TRUETILE, audit, folder_bytes, print_table, run, timed
from meshes import cached, large_terrain_ply, terrain, write_ply

BLOCK_SIDES = (316, 632)


def audit_a_subtree(tileset: Path) -> str:
    """Audit one of the smallest external tilesets, as a tileset of its own."""
    smallest = min((tileset / "tiles").glob("*.json"), key=lambda file: file.stat().st_size)
    (tileset / "tiles/tileset.json").write_bytes(smallest.read_bytes())
    report = audit(tileset / "tiles", "--most", 20)
    return f"passes on {report['full_detail_triangles'] / 1e6:.1f} M triangles"


def large(scratch: Path) -> None:
    rows = []
    for side in (3162, 10_000):
        out, triangles = scratch / str(side), 2 * side * side
        build = timed(TRUETILE, "build", large_terrain_ply(side), "-o", out, "--memory", "2GiB")
        deep = timed(TRUETILE, "check", out, "--deep", "--memory", "2GiB")
        size = round(folder_bytes(out) / 1e6)
        times = [build.wall_s, build.wall_s / triangles * 1e6, round(build.peak_mib), deep.wall_s, round(deep.peak_mib)]
        rows.append([f"{triangles / 1e6:.0f} M", *times, size, audit_a_subtree(out)])
    header = ["Triangles", "Build s", "µs each", "Peak MiB", "check --deep s", "Peak MiB", "Output MB", "Audit"]
    print_table(header, rows)


def write_block(folder: Path, side: int, x: int, y: int, seed: int) -> None:
    write_ply(folder / f"{x}-{y}.ply", *terrain(side, side, (side * x, side * y), seed))


def hundred_blocks(side: int) -> Path:
    def make(folder: Path) -> None:
        folder.mkdir()
        for block in range(100):
            write_block(folder, side, block // 10, block % 10, 0)

    return cached(f"blocks-{side}", make)


def update(scratch: Path) -> None:
    """A corner block, two inner ones, and one at the centre, under all four quarters of the tree."""
    places, rows = [(0, 0), (3, 6), (8, 2), (5, 4)], []
    for side in BLOCK_SIDES:
        blocks, out, work = hundred_blocks(side), scratch / f"out-{side}", scratch / f"work-{side}"
        full = timed(TRUETILE, "build", blocks, "-o", out, "--work", work)
        shares = []
        for x, y in places:
            write_block(blocks, side, x, y, 1)
            again = timed(TRUETILE, "rebuild", out, "-o", out, "--update", "--work", work)
            shares.append(f"{again.wall_s / full.wall_s:.3f}")
        for x, y in places:
            write_block(blocks, side, x, y, 0)
        rows.append([f"{200 * side * side / 1e6:.0f} M", full.wall_s, *shares])
    print_table(["Triangles", "Full build s", "Corner", "Inner", "Inner", "Centre"], rows)


def serial(scratch: Path) -> None:
    """Run each job of a plan for 100 workers alone: a stage takes as long as its slowest job."""
    work, workers = scratch / "flow", 100
    blocks = hundred_blocks(BLOCK_SIDES[-1])
    whole = timed(TRUETILE, "build", blocks, "-o", scratch / "whole")
    run(TRUETILE, "plan", blocks, "-o", scratch / "planned", "--work", work, "--jobs", workers)
    rows = []
    stages = {"read": workers, "bin": workers, "divide": 1, "tile": workers, "join": math.isqrt(workers), "publish": 1}
    for stage, jobs in stages.items():
        times = [timed(TRUETILE, "job", work, stage, share).wall_s for share in range(jobs)]
        rows.append((stage, jobs, sum(times), max(times)))
    print_table(["Stage", "Jobs", "Total s", "Slowest s"], rows)
    alone, path = sum(row[3] for row in rows if row[1] == 1), sum(row[3] for row in rows)
    print(
        f"\nOne machine: {whole.wall_s:.1f} s. Serial share: {alone / whole.wall_s:.1%}. Projected: {whole.wall_s / path:.0f} x."
    )


def main() -> None:
    parts = {"large": large, "update": update, "serial": serial}
    DATA.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory(dir=DATA) as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
