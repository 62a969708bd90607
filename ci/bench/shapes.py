"""Awkward shapes of about 1 M triangles, each against plain terrain of that size."""

from __future__ import annotations

import json
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from common import TRUETILE, print_table, timed
from meshes import Faces, Points, cached, terrain, write_ply

SIDE = 700
Mesh = tuple[Points, Faces]


def joined(*meshes: Mesh) -> Mesh:
    starts = np.cumsum([0] + [len(points) for points, _ in meshes], dtype=np.int32)
    faces = [faces + start for (_, faces), start in zip(meshes, starts, strict=False)]
    return np.concatenate([points for points, _ in meshes]), np.concatenate(faces)


def loose(corners: Points) -> Mesh:
    points = corners.reshape(-1, 3)
    return points, np.arange(len(points), dtype=np.int32).reshape(-1, 3)


def soup() -> Mesh:
    points, faces = terrain(SIDE, SIDE)
    return loose(points[np.random.default_rng(0).permutation(faces)])


def huge_triangle() -> Mesh:
    return joined(terrain(SIDE, SIDE), loose(np.array([[-2e4, -2e4, -40], [2e4, -2e4, -40], [0, 3e4, -40]])))


def vegetation() -> Mesh:
    """400 round crowns of 2,400 separate leaves."""
    rng = np.random.default_rng(0)
    crowns = rng.uniform([0, 0, 8], [200, 200, 14], (400, 1, 1, 3))
    return joined(
        terrain(100, 100), loose(crowns + rng.normal(0, 1.5, (400, 2400, 1, 3)) + rng.normal(0, 0.1, (400, 2400, 3, 3)))
    )


def layers() -> Mesh:
    floors = [terrain(100, 100, seed=floor) for floor in range(50)]
    return joined(*((points * [0.3, 0.3, 0.3] + [0, 0, floor], faces) for floor, (points, faces) in enumerate(floors)))


def small_files(folder: Path) -> None:
    folder.mkdir()
    for x, y in np.ndindex(100, 100):
        write_ply(folder / f"{x}-{y}.ply", *terrain(7, 7, (7 * x, 7 * y)))


def write(make: Callable[[], Mesh], path: Path) -> None:
    write_ply(path, *make())


def main() -> None:
    shapes: dict[str, Callable[[], Mesh]] = {
        "plain": lambda: terrain(SIDE, SIDE),
        "soup": soup,
        "huge-triangle": huge_triangle,
        "corridor": lambda: terrain(SIDE * SIDE // 14, 14),
        "vegetation": vegetation,
        "layers": layers,
    }
    sources = {name: cached(f"shape-{name}.ply", partial(write, make)) for name, make in shapes.items()}
    sources["small-files"] = cached("shape-small-files", small_files)
    rows, plain = [], 0.0
    for name in ["plain", *(sys.argv[1:] or list(sources)[1:])]:
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder) / "out"
            timing = timed(TRUETILE, "build", sources[name], "-o", out, runs=3, fresh=out)
            tiles = json.loads((out / "manifest.json").read_text())["tiles"]
        each = timing.wall_s / sum(tile["triangles"] for tile in tiles if tile["set_by"] == "leaf")
        plain = plain or each
        rows.append([name, timing.wall_s, each / plain, round(timing.peak_mib)])
    print_table(["Shape", "Wall s", "Per triangle ÷ plain", "Peak MiB"], rows)


if __name__ == "__main__":
    main()
