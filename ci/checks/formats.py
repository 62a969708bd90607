"""Every file in the corpus's format collection builds and passes the outside checks, or stops with its reason."""

from __future__ import annotations

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import trimesh

from common import CORPUS, TRUETILE, audit, expect, run, tools, validate

SUFFIXES = {".obj", ".ply", ".stl", ".gltf", ".glb"}
# Low, so that the larger files get levels to audit.
BUDGET = 1000
# Of one model's area, for all of them together. Warped quads may be cut along either diagonal.
AREA_TOLERANCE = 0.005
STOPS = {"points.ply": "no triangles"}
# trimesh cuts polygons into fans, which is wrong for these.
AREAS = {
    # The shoelace formula.
    "concave_polygon.obj": 0.245497,
    # A cube of side 2.
    "box-negative-indices.obj": 24.0,
}
# A warped, self-crossing pentagon has no one area.
ANY_AREA = {"polygonfaces.obj"}


def source_area(source: Path, scratch: Path) -> float:
    if source.name in AREAS:
        return AREAS[source.name]
    if source.suffix.lower() == ".obj":
        # trimesh takes only UTF-8.
        text = source.read_bytes().decode(errors="replace")
        source = scratch / "utf-8.obj"
        source.write_text(text)
    return float(trimesh.load_scene(source, process=False, skip_materials=True).to_mesh().area)


def check_stop(source: Path, out: Path) -> None:
    done = subprocess.run([TRUETILE, "build", source, "-o", out], capture_output=True, text=True, check=False)
    says_why = STOPS[source.name] in done.stderr and source.name in done.stderr
    expect(done.returncode == 2 and says_why, f"{source} exited {done.returncode}: {done.stderr}")


def join(folder: Path, scales: dict[str, float]) -> None:
    """Write one tileset that holds the named ones, each at its scale, so that an outside tool starts once."""
    everywhere = {"sphere": [0, 0, 0, 1e6]}
    children = [
        {
            "boundingVolume": everywhere,
            "geometricError": 1e6,
            "transform": np.diag([scale, scale, scale, 1]).ravel().tolist(),
            "content": {"uri": f"{name}/tileset.json"},
        }
        for name, scale in scales.items()
    ]
    root = {"boundingVolume": everywhere, "geometricError": 1e7, "refine": "ADD", "children": children}
    (folder / "tileset.json").write_text(json.dumps({"asset": {"version": "1.0"}, "geometricError": 1e8, "root": root}))


def check_areas(folder: Path, areas: dict[str, float]) -> None:
    """Scaled to 1 m² each, so that the smallest model counts as much as the largest."""
    join(folder, {name: area**-0.5 for name, area in areas.items()})
    # The audit does not scale errors, so only its area is of use here.
    report = run(tools() / "python", tools() / "audit.py", folder / "tileset.json", "--most", 1, codes=(0, 1))
    if abs(json.loads(report)["full_detail_area"] - len(areas)) > AREA_TOLERANCE:
        ratios = {name: audit(folder / name)["full_detail_area"] / area for name, area in areas.items()}
        worst = max(ratios, key=lambda name: abs(ratios[name] - 1))
        raise SystemExit(f"FAILED: the full detail of {worst} has {ratios[worst]:.4f} of its source's area")


def main() -> None:
    sources = sorted(file for file in (CORPUS / "formats").rglob("*") if file.suffix.lower() in SUFFIXES)
    expect(set(STOPS) | set(AREAS) | ANY_AREA <= {source.name for source in sources}, "the corpus lacks files")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        built, areas = [], {}
        for source in sources:
            name = "-".join(source.relative_to(CORPUS / "formats").parts).replace(" ", "_")
            if source.name in STOPS:
                check_stop(source, folder / name)
                continue
            run(TRUETILE, "build", source, "-o", folder / name, "--max-triangles", BUDGET)
            built.append(name)
            if source.name not in ANY_AREA:
                areas[name] = source_area(source, folder)

        join(folder, dict.fromkeys(built, 1.0))
        validate(folder)
        report = audit(folder, "--samples", 2000)
        expect(report["measured_tiles"] > 0, "no model has levels to audit")
        check_areas(folder, areas)
    print(f"{len(built)} files built into {report['tiles']} tiles, {len(STOPS)} stopped; all valid, sound and whole")


if __name__ == "__main__":
    main()
