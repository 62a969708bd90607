"""Real meshes, at two budgets, against libigl and the official validator; one of them in CesiumJS."""

from __future__ import annotations

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image

from common import CORPUS, TRUETILE, audit, expect, run, tools, validate
from meshes import srtm_ply

MESH_SUFFIXES = {".ply", ".obj", ".glb"}
DEFAULT_BUDGET = 32_768
BACKGROUND = (0x20, 0x30, 0x4A)


def sources() -> list[Path]:
    files = [file for folder in ("scans", "city") for file in sorted((CORPUS / folder).rglob("*"))]
    return [srtm_ply(), *(file for file in files if file.suffix in MESH_SUFFIXES)]


def check(source: Path, budget: int, out: Path) -> str:
    run(TRUETILE, "build", source, "-o", out, "--max-triangles", budget)
    validate(out)
    run(TRUETILE, "check", out, "--deep", "--deny", "warnings")
    report = audit(out, "--most", 40)
    name = f"{source.name} at {budget}"
    expect(report["largest_tile_triangles"] <= budget, f"{name}: a tile is over budget")

    area = trimesh.load_scene(source, process=False, skip_materials=True).to_mesh().area
    area_ratio = report["full_detail_area"] / area
    expect(abs(area_ratio - 1) < 1e-3, f"{name}: full detail has {area_ratio:.5f} of the source's area")

    tiles = json.loads((out / "manifest.json").read_text())["tiles"]
    median = (report["declared_over_measured"] or {}).get("median")
    if median and not any(tile["set_by"] == "detail" for tile in tiles):
        expect(median <= 1.15, f"{name}: the median declared / measured is {median}")
    return f"{name}: {report['tiles']} tiles, area ratio {area_ratio:.5f}, median declared / measured {median}"


def check_in_cesium(scratch: Path) -> None:
    """No background shows through a height field, whatever mix of levels is drawn."""
    out = scratch / "drawn"
    run(TRUETILE, "build", srtm_ply(), "-o", out, "--max-triangles", 4000)
    poses = scratch / "poses.json"
    views = [
        {"position": [40_000, 55_000, height], "direction": [0, 0.5, -1], "up": [0, 0, 1], "fovy": 40}
        for height in (40_000, 6000)
    ]
    poses.write_text(json.dumps({"defaults": {"maximumScreenSpaceError": 3}, "poses": views}))
    seen = json.loads(run("node", tools() / "cesium/probe.mjs", out, poses, "--png", scratch))
    for pose in seen["poses"]:
        holes = int((np.asarray(Image.open(pose["png"]).convert("RGB")) == BACKGROUND).all(2).sum())
        expect(len(pose["selected"]) > 1 and holes == 0, f"{holes} background pixels show through the terrain")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        cases = [(source, budget) for source in sources() for budget in (DEFAULT_BUDGET, 4000)]
        checks = [pool.submit(check, *case, Path(folder) / str(index)) for index, case in enumerate(cases)]
        for done in checks:
            print(done.result(), flush=True)
        check_in_cesium(Path(folder))


if __name__ == "__main__":
    main()
