"""`truetile measure` beside PyPI's cascading-upper-bounds: both directions, to 1%.

Our wall time includes starting the process and loading both files. The peer's covers only its two calls, on arrays
that are already in memory, and it is handed its absolute tolerance from our answer. Stops if two intervals are apart.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import numpy as np
import trimesh

from common import CORPUS, TRUETILE, expect, print_table, run, timed
from meshes import BOX_CORNERS, BOX_FACES, Faces, Points, cached, grid_faces, terrain, town, write_ply

PEER = "cascading_upper_bounds"
PEER_BYTES = 4 << 30
Interval = tuple[float, float]


def arrays(path: Path) -> tuple[Points, Faces]:
    mesh = trimesh.load_mesh(path, process=False)
    # The peer counts vertices that no triangle uses.
    mesh.remove_unreferenced_vertices()
    return np.asarray(mesh.vertices, float), np.asarray(mesh.faces, np.int32)


def town_with_masts() -> tuple[Points, Faces]:
    points, faces = town(350)
    rng = np.random.default_rng(2)
    points[:, 2] += rng.normal(0, 0.03, len(points))
    feet = points[rng.integers(0, 350 * 350, 60)]
    masts = feet[:, None] + BOX_CORNERS * [0.15, 0.15, 8]
    sides = len(points) + 8 * np.arange(len(feet), dtype=np.int32)[:, None, None] + BOX_FACES
    return np.concatenate([points, masts.reshape(-1, 3)]), np.concatenate([faces, sides.reshape(-1, 3)])


def flat_boxes(cells: int) -> tuple[Points, Faces]:
    """A hundred cubes, with each face cut into cells² squares."""
    u, v = (axis.ravel() for axis in np.meshgrid(*[np.linspace(0, 8, cells + 1)] * 2))
    sides = [np.roll(np.stack([u, v, np.full_like(u, w)], 1), turn, 1) for turn in range(3) for w in (0.0, 8.0)]
    squares = [side + np.array([12 * x, 12 * y, 0]) for x in range(10) for y in range(10) for side in sides]
    faces = [grid_faces(cells, range(cells)) + index * len(u) for index in range(len(squares))]
    return np.concatenate(squares), np.concatenate(faces)


def generated(name: str, make: Callable[[], tuple[Points, Faces]]) -> Path:
    return cached(f"measure-{name}.ply", lambda path: write_ply(path, *make()))


def decimated(source: Path, ratio: float) -> tuple[Path, Path]:
    def make(folder: Path) -> None:
        run(TRUETILE, "decimate", source, "--ratio", ratio, "--levels", 1, "-o", folder)

    return source, cached(f"measure-{source.stem}-{ratio}", make) / f"{source.stem}_lod1.ply"


def pairs() -> dict[str, tuple[Path, Path]]:
    ground = generated("terrain", lambda: terrain(707, 707))
    return {
        "Scan of 50,000 at 25%": decimated(CORPUS / "scans/gargoyle/gargo.ply", 0.25),
        "Scan of 200,000 at 6%": decimated(CORPUS / "scans/stanford-dragon/dragon_vrip_res2.ply", 0.06),
        "Terrain of 1 M at 25%": decimated(ground, 0.25),
        "Terrain of 1 M at 3%": decimated(ground, 0.03),
        "Town with masts of 245,000 at 3%": decimated(generated("town", town_with_masts), 0.03),
        "Flat boxes of 120,000, retriangulated": (
            generated("fine-boxes", lambda: flat_boxes(10)),
            generated("coarse-boxes", lambda: flat_boxes(3)),
        ),
    }


def peer(source: Path, simplified: Path, tolerances: list[float]) -> tuple[float, list[Interval]] | None:
    """Its wall time and intervals, to the source and from it, or None if it gives up. Limits its own process."""
    resource.setrlimit(resource.RLIMIT_AS, (PEER_BYTES, PEER_BYTES))
    hausdorff = import_module(PEER).pompeiu_hausdorff
    fine, coarse = arrays(source), arrays(simplified)
    start = time.perf_counter()
    try:
        found = [
            hausdorff(*a, *b, gap, 1e6, False)
            for (a, b), gap in zip([(coarse, fine), (fine, coarse)], tolerances, strict=True)
        ]
    except (MemoryError, RuntimeError):
        return None
    return time.perf_counter() - start, [(lower, upper) for lower, upper, *_ in found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patience", type=float, default=60, help="seconds that the peer gets for a pair")
    patience = parser.parse_args().patience
    has_peer = importlib.util.find_spec(PEER) is not None and patience > 0
    rows, speedups = [], []
    for name, (source, simplified) in pairs().items():
        command = (TRUETILE, "measure", source, simplified, "--json")
        result = json.loads(run(*command))["results"][0]
        ours = [(result[way]["lower"], result[way]["upper"]) for way in ("to_source", "from_source")]
        timing = timed(*command, runs=5)
        theirs = None
        if has_peer:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                tolerances = [max(0.01 * lower, upper - lower, 1e-5) for lower, upper in ours]
                call = pool.apply_async(peer, (source, simplified, tolerances))
                call.wait(patience)
                theirs = call.get() if call.ready() else None
        row = [name, f"{result['deviation']:.4g}", f"{timing.wall_s:.3f}", f"{timing.cpu_s:.2f}"]
        if theirs is None:
            rows.append([*row, "unfinished" if has_peer else "not run", ""])
            continue
        for (lower, upper), (their_lower, their_upper) in zip(ours, theirs[1], strict=True):
            expect(lower <= their_upper and their_lower <= upper, f"{name}: {ours} is apart from {theirs[1]}")
        speedups.append(theirs[0] / timing.wall_s)
        rows.append([*row, f"{theirs[0]:.2f}", f"{speedups[-1]:.0f}"])
    print_table(["Pair", "Deviation", "truetile wall s", "CPU s", "Peer wall s", "Times as fast"], rows)
    if speedups:
        print(
            f"\nGeometric mean over the pairs that the peer finished: {statistics.geometric_mean(speedups):.0f} times"
        )


if __name__ == "__main__":
    main()
