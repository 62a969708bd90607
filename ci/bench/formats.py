"""Times `build` on one mesh in each input format, at two sizes.

The mesh is the same each time, so the differences between rows are the readers'.
"""

from __future__ import annotations

import json
import struct
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from common import TRUETILE, print_table, timed
from meshes import Faces, Points, cached, ply_header, terrain, write_obj, write_ply, write_rows

# About 200,000 and 2,000,000 triangles.
SIDES = (316, 1000)


def write_quad_obj(path: Path, points: Points, faces: Faces) -> None:
    with path.open("w") as file:
        write_rows(file, "v %.4f %.4f %.4f\n", points)
        write_rows(file, "f %d %d %d %d\n", faces.reshape(-1, 6)[:, [0, 1, 2, 5]] + 1)


def write_ascii_ply(path: Path, points: Points, faces: Faces) -> None:
    with path.open("w") as file:
        file.write(ply_header(len(points), len(faces)).decode().replace("binary_little_endian", "ascii"))
        write_rows(file, "%.4f %.4f %.4f\n", points)
        write_rows(file, "3 %d %d %d\n", faces)


def write_stl(path: Path, points: Points, faces: Faces) -> None:
    facets = np.zeros(len(faces), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
    facets["corners"] = points[faces]
    path.write_bytes(struct.pack("<80xI", len(faces)) + facets.tobytes())


def write_ascii_stl(path: Path, points: Points, faces: Faces) -> None:
    facet = "facet normal 0 0 1\nouter loop\n" + "vertex %.4f %.4f %.4f\n" * 3 + "endloop\nendfacet\n"
    with path.open("w") as file:
        file.write("solid terrain\n")
        write_rows(file, facet, points[faces])
        file.write("endsolid terrain\n")


def write_glb(path: Path, points: Points, faces: Faces) -> None:
    y_up = (points[:, [0, 2, 1]] * [1, 1, -1]).astype("<f4")
    body = y_up.tobytes() + faces.astype("<u4").tobytes()
    bounds = {"min": y_up.min(0).tolist(), "max": y_up.max(0).tolist()}
    document = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "indices": 1}]}],
        "accessors": [
            {"bufferView": 0, "componentType": 5126, "count": len(points), "type": "VEC3", **bounds},
            {"bufferView": 1, "componentType": 5125, "count": faces.size, "type": "SCALAR"},
        ],
        "bufferViews": [
            {"buffer": 0, "byteLength": y_up.nbytes},
            {"buffer": 0, "byteOffset": y_up.nbytes, "byteLength": 4 * faces.size},
        ],
        "buffers": [{"byteLength": len(body)}],
    }
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    header = struct.pack("<4sIII4s", b"glTF", 2, 28 + len(text) + len(body), len(text), b"JSON")
    path.write_bytes(header + text + struct.pack("<I4s", len(body), b"BIN\0") + body)


Writer = Callable[[Path, Points, Faces], None]
WRITERS: dict[str, Writer] = {
    "binary.ply": write_ply,
    "ascii.ply": write_ascii_ply,
    "triangles.obj": write_obj,
    "quads.obj": write_quad_obj,
    "binary.stl": write_stl,
    "ascii.stl": write_ascii_stl,
    "plain.glb": write_glb,
}


def write_terrain(write: Writer, side: int, path: Path) -> None:
    write(path, *terrain(side, side))


def source(name: str, side: int) -> Path:
    return cached(f"terrain-{side}-{name}", partial(write_terrain, WRITERS[name], side))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch) / "tiles"
        timings = {
            name: [timed(TRUETILE, "build", source(name, side), "-o", output, runs=3, fresh=output) for side in SIDES]
            for name in WRITERS
        }
    plain = timings["binary.ply"][1].cpu_s
    header = ["Format", "MB", "Wall s", "CPU s", "Peak MiB", "CPU ÷ binary PLY's", "CPU ÷ a tenth of the mesh's"]
    rows = []
    for name, (small, large) in timings.items():
        megabytes = source(name, SIDES[1]).stat().st_size / 1e6
        ratios = large.cpu_s / plain, large.cpu_s / small.cpu_s
        rows.append([name, megabytes, large.wall_s, large.cpu_s, large.peak_mib, *ratios])
    print_table(header, rows)


if __name__ == "__main__":
    main()
