"""Holds `truetile stream --poses` to real CesiumJS and to 3d-tiles-renderer, on seeded poses.

`--poses 40` gives the full comparison; the default is a sample.
"""

from __future__ import annotations

import argparse
import json
import math
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import meshes
from common import CORPUS, ROOT, TRUETILE, Arg, expect, print_table, run, tools

Pose = dict[str, Any]
# The share of the threshold within which an error may round to either side of it.
ROUNDING = 1e-6
SPECS = CORPUS / "tilesets/cesiumjs-specs"


@dataclass(frozen=True)
class Case:
    name: str
    entry: Path
    in_sample: bool = False


def build(folder: Path, *options: Arg) -> Path:
    """A town of 100 m in small tiles."""
    meshes.write_ply(folder.with_suffix(".ply"), *meshes.town(100))
    run(TRUETILE, "build", folder.with_suffix(".ply"), "-o", folder, "--max-triangles", 500, *options)
    return folder / "tileset.json"


def as_spheres(entry: Path) -> Path:
    """The same tree with a sphere round each box; the corpus has no deep tree of spheres."""
    tileset = json.loads(entry.read_text())
    tiles = [tileset["root"]]
    for tile in tiles:
        box = tile["boundingVolume"]["box"]
        tile["boundingVolume"] = {"sphere": [*box[:3], math.hypot(*box[3:])]}
        tiles += tile.get("children", [])
    entry.with_name("spheres.json").write_text(json.dumps(tileset))
    return entry.with_name("spheres.json")


def cases(scratch: Path) -> list[Case]:
    local = build(scratch / "local", "--content", "glb")
    samples = CORPUS / "tilesets/cesium-samples-1.1"
    return [
        Case("own build, on Earth", build(scratch / "earth", "--anchor", "4.9,52.4,10"), in_sample=True),
        Case("own build, local", local),
        Case("spheres", as_spheres(local), in_sample=True),
        Case("regions, REPLACE", CORPUS / "tilesets/plateau-minato/tileset.json"),
        Case("boxes, ADD", CORPUS / "tilesets/amsterdam-pg2b3dm/tileset.json"),
        Case("external, regions, ADD", SPECS / "Tilesets/TilesetOfTilesets/tileset.json", in_sample=True),
        Case("external, REPLACE", SPECS / "Tilesets/TilesetReplacement3/tileset.json"),
        Case("external, three levels", SPECS / "Tilesets/TilesetUniform/tileset.json", in_sample=True),
        Case("empty tiles", SPECS / "Tilesets/TilesetReplacement1/tileset.json"),
        Case("ADD and REPLACE", SPECS / "Tilesets/TilesetRefinementMix/tileset.json"),
        Case("request volumes", SPECS / "Tilesets/TilesetReplacementWithViewerRequestVolume/tileset.json"),
        Case("scaled transforms", SPECS / "Tilesets/TilesetWithTransforms/tileset.json"),
        Case("implicit quadtree", samples / "SparseImplicitQuadtree/tileset.json", in_sample=True),
        Case("implicit octree", samples / "SparseImplicitOctree/tileset.json"),
    ]


def cameras(entry: Path, flight: str, scratch: Path) -> list[Pose]:
    trace = scratch / "flight.jsonl"
    run(TRUETILE, "stream", entry, "--flight", flight, "--duration", 1, "--prefetch", "off", "--write-trace", trace)
    return [frame["camera"] for frame in map(json.loads, trace.read_text().splitlines()) if "camera" in frame]


def seeded_poses(entry: Path, count: int, seed: int, scratch: Path) -> list[Pose]:
    """Scattered about the built-in flights. Canvases are small to save time, and thresholds low to match."""
    rng = np.random.default_rng(seed)
    flights = [cameras(entry, flight, scratch) for flight in ("street", "flyover", "dive", "orbit")]
    size = math.dist(flights[0][0]["position"], flights[0][-1]["position"])
    poses = []
    for index in range(count):
        flight = flights[index % len(flights)]
        near = flight[rng.integers(len(flight))]
        poses.append({
            "position": (near["position"] + rng.normal(0, 0.05 * size, 3)).tolist(),
            "direction": (near["direction"] + rng.normal(0, 0.2, 3)).tolist(),
            "up": (near["up"] + rng.normal(0, 0.3, 3)).tolist(),
            "fovy": rng.uniform(25, 90),
            "width": int(rng.integers(60, 200)),
            "height": int(rng.integers(60, 160)),
            "maximumScreenSpaceError": 2 ** rng.uniform(-2, 4),
            "keep": index % 5 > 0,
        })  # fmt: skip
    return poses


def ours(entry: Path, client: str, poses: list[Pose], scratch: Path, nudge: float = 1.0) -> list[Any]:
    nudged = [pose | {"maximumScreenSpaceError": pose["maximumScreenSpaceError"] * nudge} for pose in poses]
    (scratch / "poses.json").write_text(json.dumps(nudged))
    report = run(TRUETILE, "stream", entry, "--client", client, "--poses", scratch / "poses.json", "--json")
    return [pose["selected"] for pose in json.loads(report)["poses"]]


def theirs(entry: Path, client: str, poses: list[Pose], scratch: Path) -> list[Any]:
    (scratch / "poses.json").write_text(json.dumps(poses))
    script = tools() / "cesium/probe.mjs" if client == "cesiumjs" else ROOT / "ci/checks/three.js"
    return [pose["selected"] for pose in json.loads(run("node", script, entry, scratch / "poses.json"))["poses"]]


def agree(a: list[Any], b: list[Any]) -> bool:
    """The same tiles, with the same errors and distances."""

    def measures(tiles: list[Any]) -> list[tuple[str, float, float]]:
        # Inside a volume the error is huge or infinite as the distance rounds, and is not compared.
        return sorted((tile["uri"], tile["distance"], tile["sse"] if tile["distance"] > 1e-6 else 0) for tile in tiles)

    return len(a) == len(b) and all(
        x[0] == y[0] and np.allclose(x[1:], y[1:], rtol=1e-5, atol=1e-6)
        for x, y in zip(measures(a), measures(b), strict=True)
    )


def compare(case: Case, client: str, poses: list[Pose], scratch: Path, failures: list[str]) -> list[object]:
    real = theirs(case.entry, client, poses, scratch)
    simulated = [ours(case.entry, client, poses, scratch, nudge) for nudge in (1, 1 - ROUNDING, 1 + ROUNDING)]
    for index, selected in enumerate(real):
        if not any(agree(selected, variant[index]) for variant in simulated):
            failures.append(
                f"{case.name}: {json.dumps(poses[index])}\n{client}: {selected}\nours: {simulated[0][index]}"
            )
    views = {frozenset(tile["uri"] for tile in selected) for selected in real}
    if len(views) < 2:
        failures.append(f"{case.name}: every pose shows the same tiles, which proves little")
    return [case.name, client, len(poses), sum(map(agree, real, simulated[0])), len(views), sum(map(len, real))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--poses", type=int, help="poses for each of all the tilesets")
    parser.add_argument("--client", choices=["cesiumjs", "three"], action="append")
    parser.add_argument("--only", default="", help="the tilesets whose name holds this")
    options = parser.parse_args()
    failures: list[str] = []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        rows = (
            compare(case, client, seeded_poses(case.entry, options.poses or 8, seed, scratch), scratch, failures)
            for seed, case in enumerate(cases(scratch))
            for client in options.client or ["cesiumjs", "three"]
            if options.only in case.name and (options.poses or case.in_sample)
        )
        print_table(["Tileset", "Client", "Poses", "Equal", "Different views", "Tiles compared"], rows)
    expect(not failures, "\n".join(failures))


if __name__ == "__main__":
    main()
