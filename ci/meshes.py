"""Meshes for the checks and benchmarks, generated on first use."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from common import CORPUS, DATA

Points = NDArray[np.float64]
Faces = NDArray[np.int32]
BOX_CORNERS = np.array([[(bits >> axis) & 1 for axis in range(3)] for bits in range(8)], float)
# Outward, with no floor.
BOX_QUADS = np.array([[4, 5, 7, 6], [0, 1, 5, 4], [2, 6, 7, 3], [0, 4, 6, 2], [1, 3, 7, 5]], np.int32)
BOX_FACES = BOX_QUADS[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def cached(name: str, make: Callable[[Path], object]) -> Path:
    """The file or folder `name` under DATA, which `make` writes if it is not there."""
    path = DATA / name
    if not path.exists():
        DATA.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"partial-{name}")
        make(partial)
        partial.rename(path)
    return path


def write_rows(file: TextIO, line: str, rows: NDArray[Any]) -> None:
    file.writelines(
        line * len(part) % tuple(part.ravel().tolist()) for part in np.array_split(rows, len(rows) // 100_000 + 1)
    )


def write_obj(path: Path, points: Points, faces: Faces) -> None:
    with path.open("w") as file:
        write_rows(file, "v %.4f %.4f %.4f\n", points)
        write_rows(file, "f %d %d %d\n", faces + 1)


def ply_header(vertices: int, faces: int) -> bytes:
    axes = "".join(f"property float {axis}\n" for axis in "xyz")
    return (
        f"ply\nformat binary_little_endian 1.0\nelement vertex {vertices}\n{axes}"
        f"element face {faces}\nproperty list uchar int vertex_indices\nend_header\n"
    ).encode()


def ply_faces(faces: Faces) -> bytes:
    records = np.empty(len(faces), [("count", "u1"), ("corners", "<i4", 3)])
    records["count"], records["corners"] = 3, faces
    return records.tobytes()


def write_ply(path: Path, points: Points, faces: Faces) -> None:
    path.write_bytes(ply_header(len(points), len(faces)) + points.astype("<f4").tobytes() + ply_faces(faces))


def grid_faces(columns: int, rows: range) -> Faces:
    """Two triangles for each square in the given rows of a grid that is `columns` squares wide."""
    width = columns + 1
    first = (np.array(rows, np.int32)[:, None] * width + np.arange(columns, dtype=np.int32)).reshape(-1, 1)
    return (first + np.array([0, 1, width + 1, 0, width + 1, width], np.int32)).reshape(-1, 3).astype(np.int32)


def ground(x: Points, y: Points) -> Points:
    """Hills with detail at every scale from 600 m down to 3 m."""
    rng = np.random.default_rng(0)
    height = np.zeros(np.broadcast_shapes(x.shape, y.shape), np.float32)
    for wavelength in np.geomspace(600, 3, 16):
        angle, phase = rng.uniform(0, 2 * np.pi, 2)
        kx, ky = 2 * np.pi / wavelength * np.array([np.cos(angle), np.sin(angle)])
        height += wavelength / 80 * np.sin((kx * x + ky * y + phase).astype(np.float32))
    return height.astype(float)


def terrain_points(xs: Points, ys: Points, seed: int = 0) -> Points:
    """Rows of ground, with 2 cm of noise that depends on the place and the seed alone."""
    x, y = xs[None, :], ys[:, None]
    noise = np.modf(np.abs(np.sin(12.9898 * x + 78.233 * y + seed)) * 43758.5453)[0]
    return np.stack(np.broadcast_arrays(x, y, ground(x, y) + 0.02 * noise), -1).reshape(-1, 3)


def terrain(columns: int, rows: int, corner: tuple[int, int] = (0, 0), seed: int = 0) -> tuple[Points, Faces]:
    """One-metre squares."""
    xs, ys = corner[0] + np.arange(columns + 1.0), corner[1] + np.arange(rows + 1.0)
    return terrain_points(xs, ys, seed), grid_faces(columns, range(rows))


def town(side: int = 1000) -> tuple[Points, Faces]:
    """Terrain of 2 x side² triangles, with a building for each 1,000 m²."""
    points, faces = terrain(side, side)
    rng = np.random.default_rng(1)
    count = side * side // 1000
    low = rng.uniform(0, side - 25, (count, 3))
    low[:, 2] = ground(low[:, 0], low[:, 1]) - 3
    corners = low[:, None] + BOX_CORNERS * rng.uniform([8, 8, 8], [25, 25, 35], (count, 3))[:, None]
    walls = len(points) + 8 * np.arange(count, dtype=np.int32)[:, None, None] + BOX_FACES
    return np.concatenate([points, corners.reshape(-1, 3)]), np.concatenate([faces, walls.reshape(-1, 3)])


def town_obj() -> Path:
    return cached("town.obj", lambda path: write_obj(path, *town()))


def large_terrain_ply(side: int) -> Path:
    """Terrain of 2 x side² triangles, written a strip at a time."""

    def make(path: Path) -> None:
        xs = np.arange(side + 1.0)
        with path.open("wb") as file:
            file.write(ply_header(len(xs) ** 2, 2 * side * side))
            for ys in np.array_split(xs, side // 50):
                file.write(terrain_points(xs, ys).astype("<f4").tobytes())
            for row in range(0, side, 50):
                file.write(ply_faces(grid_faces(side, range(row, min(row + 50, side)))))

    return cached(f"terrain-{side}.ply", make)


def srtm_ply() -> Path:
    """The corpus's SRTM tile, 2.88 M triangles, in metres."""

    def make(path: Path) -> None:
        heights = np.fromfile(CORPUS / "terrain/N44W072.hgt", ">i2").reshape(1201, 1201)[::-1]
        x, y = np.meshgrid(np.arange(1201) * 66.25, np.arange(1201) * 92.5)
        write_ply(path, np.stack([x, y, heights], -1).reshape(-1, 3), grid_faces(1200, range(1200)))

    return cached("srtm.ply", make)
