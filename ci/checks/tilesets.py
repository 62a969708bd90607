"""Hold `check` and `assign` against other programs, on every tileset of the corpus.

Each finding about errors or volumes is confirmed by the audit's own reader, with libigl and pyproj, and whatever they
find must have been found. That reader takes explicit trees of b3dm and GLB; other tilesets must only be read.
"""

from __future__ import annotations

import importlib
import json
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pyproj import Transformer

from common import CORPUS, TRUETILE, expect, run, tools, validate

TILESETS = CORPUS / "tilesets"
TO_GEODETIC = Transformer.from_crs(4978, 4979, always_xy=True)
EARTH_RADIUS = 6_371_000
SAMPLES = 500


def outside(name: str) -> Any:
    sys.path.insert(0, str(tools()))
    return importlib.import_module(name)


def findings(tileset: Path) -> list[Any]:
    return list(json.loads(run(TRUETILE, "check", tileset, "--deep", "--json", codes=(0, 1)))["findings"])


def named(tile: Any, name: str = "root") -> Iterator[tuple[str, Any]]:
    """The tiles of the audit's tree that are in the entry file, by the names that `check` gives them."""
    yield name, tile
    for index, child in enumerate(tile.children):
        if child.name == f"{tile.name}/{index}":
            yield from named(child, f"{name}/{index}")


def leak(tile: Any) -> tuple[float, float]:
    """How far content reaches outside a box or a region, and about how large that volume is."""
    if "box" in tile.volume:
        # The audit does not look along a half-axis of no length. The corpus's flat boxes are upright.
        for start, diagonal in [(3, 3), (6, 7), (9, 11)]:
            if not any(tile.volume["box"][start : start + 3]):
                tile.volume["box"][diagonal] = 1e-9
        return outside("audit").box_leak(tile), 2 * float(np.linalg.norm(tile.volume["box"][3:]))
    west, south, east, north, low, high = tile.volume["region"]
    points = np.concatenate([below.triangles for below in tile.walk()]).reshape(-1, 3)
    longitude, latitude, height = TO_GEODETIC.transform(*points.T)
    metres = np.array([EARTH_RADIUS * np.cos(south), EARTH_RADIUS, 1])
    places = np.stack([np.radians(longitude), np.radians(latitude), height], axis=1) * metres
    least, most = np.array([west, south, low]) * metres, np.array([east, north, high]) * metres
    return float(np.maximum(least - places, places - most).max(initial=0)), float(np.linalg.norm(most - least))


def confirm(entry: Path, found: list[Any]) -> int:
    """Stop on a finding that the outside tools contradict, or one of theirs that is absent. Return how many agree."""
    audit, agreed = outside("audit"), 0
    for name, tile in named(outside("tilesets").load(entry)):
        codes = {finding["code"]: finding["message"] for finding in found if finding["tile"] == name}
        where = f"{entry} {name}"
        if "sphere" not in tile.volume and "content.boundingVolume" not in codes.get("volume-leaks", ""):
            metres, size = leak(tile)
            # The threshold is a thousandth of the size; either verdict is right near it.
            expect(metres > 8e-4 * size if "volume-leaks" in codes else metres < 1.2e-3 * size, f"{where}: {metres}")
            agreed += "volume-leaks" in codes
        if tile.children and tile.refine == "REPLACE" and len(tile.triangles):
            source = tile.full_detail()
            strays = audit.deviation(tile.triangles, source, SAMPLES, cap_by_part=False)
            omits = audit.deviation(source, tile.triangles, SAMPLES, cap_by_part=True)
            # The audit counts a part by its longest side, which is at least its diameter over the root of 3.
            least, most = max(strays, omits), 1.05 * max(strays, omits * 3**0.5)
            expect(
                tile.error < most if "error-understated" in codes else tile.error > least / 1.01, f"{where}: {least}"
            )
            expect("error-overstated" not in codes or tile.error > 4 * least, f"{where} is not overstated")
            agreed += len(codes.keys() & {"error-understated", "error-overstated"})
    return agreed


def corpus(scratch: Path) -> None:
    with tarfile.open(next((TILESETS / "rotterdam-py3dtiles").glob("*.tar.gz"))) as archive:
        archive.extractall(scratch / "rotterdam", filter="data")
    entries = [*TILESETS.rglob("tileset.json"), *TILESETS.rglob("tileset_1.?.json"), *TILESETS.rglob("*.3tz")]
    entries.append(scratch / "rotterdam/tileset.json")
    audited = agreed = 0
    for entry in sorted(entries):
        found = findings(entry)
        try:
            root = outside("tilesets").load(entry)
            is_readable = all(len(tile.triangles) for tile in root.walk() if tile.contents)
        except (SystemExit, OSError, ValueError, KeyError):
            is_readable = False
        if is_readable:
            audited, agreed = audited + 1, agreed + confirm(entry, found)
    expect(audited >= 40 and agreed >= 30, f"only {audited} tilesets and {agreed} findings were confirmed")
    print(f"{len(entries)} tilesets read; {audited} audited, which confirms {agreed} findings")


def error_faults(tileset: Path) -> Any:
    report = outside("audit").audit(outside("tilesets").load(tileset / "tileset.json"), SAMPLES, 100)
    return report["inversions"], report["understated"]


def assigned(scratch: Path) -> None:
    minato = TILESETS / "plateau-minato"
    ours = [finding["tile"] for finding in findings(minato) if finding["code"] == "error-not-falling"]
    theirs = [name.replace("tileset", "root") for name in error_faults(minato)[0]]
    expect(len(ours) == 3 and sorted(ours) == sorted(theirs), f"inversions {ours}, and the audit's {theirs}")

    samples = TILESETS / "cesium-samples-1.1"
    for tileset in [minato, samples / "SparseImplicitQuadtree", samples / "SparseImplicitOctree"]:
        output = scratch / tileset.name
        run(TRUETILE, "assign", tileset, "-o", output)
        expect(error_faults(output) == ([], []), f"{tileset.name} fails the audit after assign")
        left = {finding["code"] for finding in findings(output)} - {"volume-leaks", "volume-loose"}
        expect(not left, f"{tileset.name} has {left} after assign")
        run(TRUETILE, "rebuild", output, "-o", scratch / "again", "--force")
    validate(scratch / "SparseImplicitOctree")
    print("assign: the audit finds nothing in its results")


def split(scratch: Path) -> None:
    """A build with external tilesets, as a folder and as an archive."""
    bunny = CORPUS / "scans/stanford-bunny/bun_zipper.ply"
    for output in ["split", "split.3tz"]:
        run(TRUETILE, "build", bunny, "-o", scratch / output, "--max-triangles", 160)
        expect(findings(scratch / output) == [], f"{output} has findings")
    expect(any((scratch / "split/tiles").glob("*.json")), "the tree was not split")
    expect(error_faults(scratch / "split") == ([], []), "the split tree fails the audit")
    run("node", tools() / "cesium/validate.cjs", scratch / "split.3tz")
    print("a split tree passes the audit, and its archive the validator")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for step in [corpus, assigned, split]:
            step(Path(scratch))


if __name__ == "__main__":
    main()
