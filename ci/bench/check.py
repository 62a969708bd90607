"""Time `check` on 100,000 tiles, and `check --deep` beside the build of the same tileset."""

from __future__ import annotations

import json
import struct
from itertools import count
from pathlib import Path
from typing import Any

import meshes
from common import CORPUS, DATA, TRUETILE, expect, print_table, timed

TILES = 100_000
RUNS = 5


def many_tiles() -> Path:
    """A quadtree in one JSON file, each tile with a content file of its own."""
    folder = DATA / f"tiles-{TILES}"
    if (folder / "tileset.json").exists():
        return folder
    (folder / "tiles").mkdir(parents=True, exist_ok=True)
    model = b'{"asset":{"version":"2.0"}} '
    glb = b"glTF" + struct.pack("<3I", 2, 20 + len(model), len(model)) + b"JSON" + model
    numbers = count()

    def tile(x: float, y: float, half: float, beneath: int) -> dict[str, Any]:
        uri = f"tiles/{next(numbers)}.glb"
        (folder / uri).write_bytes(glb)
        shares = [(beneath + quarter) // 4 for quarter in range(4)]
        centres = [(x + dx * half / 2, y + dy * half / 2) for dx in (-1, 1) for dy in (-1, 1)]
        children = [tile(*at, half / 2, share - 1) for at, share in zip(centres, shares, strict=True) if share]
        return {
            "boundingVolume": {"box": [x, y, 31.4159, half, 0, 0, 0, half, 0, 0, 0, 27.1828]},
            "geometricError": half / 64 if children else 0,
            "content": {"uri": uri},
        } | ({"children": children} if children else {})

    root = tile(0, 0, 12_345.678, TILES - 1) | {"refine": "REPLACE"}
    (folder / "tileset.json").write_text(json.dumps({"asset": {"version": "1.1"}, "geometricError": 1e5, "root": root}))
    return folder


def main() -> None:
    shallow = timed(TRUETILE, "check", many_tiles(), "--deny", "warnings", runs=RUNS)
    print(f"check, {TILES:,} tiles: {shallow.wall_s:.2f} s, {shallow.cpu_s:.2f} CPU s, {shallow.peak_mib:.0f} MiB\n")
    rows = []
    for source in [CORPUS / "scans/stanford-dragon/dragon_vrip_res2.ply", meshes.town_obj(), meshes.srtm_ply()]:
        output = DATA / "checked"
        build = timed(TRUETILE, "build", source, "-o", output, runs=RUNS, fresh=output)
        deep = timed(TRUETILE, "check", output, "--deep", "--deny", "warnings", runs=RUNS)
        rows.append((source.name, build.wall_s, deep.wall_s, deep.peak_mib))
    print_table(["source", "build s", "check --deep s", "check --deep MiB"], rows)
    expect(shallow.wall_s < 0.5, "check took 0.5 s or more")
    expect(all(deep <= build for _, build, deep, _ in rows), "check --deep was slower than the build")


if __name__ == "__main__":
    main()
