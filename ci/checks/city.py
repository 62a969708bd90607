"""City models build, pass the outside checks, and can be picked in CesiumJS on every level."""

from __future__ import annotations

import json
import tempfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from typing import Any

import numpy as np
from pyproj import Transformer

from common import CORPUS, ROOT, TRUETILE, audit, expect, run, tools, validate

CITIES = CORPUS / "city"
DEN_HAAG = CITIES / "den-haag/DenHaag_01.json"
GEOID_METRES = 43.4
# Their textures are not all in the corpus.
INCOMPLETE = ("rotterdam-delfshaven", "rotterdam-textured")
# Small enough to give most of the corpus several levels.
SMALL_TILES = ("--max-triangles", 8000)
CONTENTS = ("b3dm", "glb")
# One of each kind of column, with and without gaps, under names that are not identifiers.
AWKWARD: list[dict[str, Any]] = [
    {"flag": True, "maybe": False, "n": -3, "x": 0.1, "mixed": 1, "big": 2**63, "blank": "", "nested": {"a": [1]}},
    {"flag": False, "n": 70_000, "mixed": "one", "blank": "", "höhe m": 2.5, "3d": "<b>", "id": 7, "extras": "e"},
]
# Where to click, in the Dutch grid, and the properties that should come back.
Cases = list[tuple[Any, dict[str, Any]]]


def check_corpus(folder: Path) -> None:
    sources = [file for file in sorted(CITIES.glob("*/*")) if file.suffix in (".json", ".jsonl", ".obj", ".glb")]
    expect(len(sources) > 0, f"no models in {CITIES}")
    for number, source in enumerate(sources):
        output, content = folder / source.stem, CONTENTS[number % 2]
        command = (TRUETILE, "build", source, "-o", output, "--features", "--content", content, *SMALL_TILES)
        is_incomplete = source.parent.name in INCOMPLETE
        if is_incomplete:
            run(*command, codes=[2])
        run(*command, *(["--allow-missing-textures"] if is_incomplete else []))
        validate(output)
        audit(output, "--samples", 3000)
        print(f"{source.name}: {content} is valid and its errors hold", flush=True)


def to_world(points: Any) -> Any:
    """From the Dutch grid at The Hague to EPSG:4978, by pyproj."""
    x, y, z = np.asarray(points, float).T
    place = Transformer.from_crs(28992, 4326, always_xy=True).transform(x, y)
    return np.column_stack(Transformer.from_crs(4979, 4978, always_xy=True).transform(*place, z + GEOID_METRES))


def largest_roofs(count: int) -> Cases:
    """The middles of the widest four-sided roofs on Den Haag's free-standing buildings.

    A coarse tile may merge buildings that touch, so only these have one right answer on every level.
    """
    city = json.loads(DEN_HAAG.read_text())
    vertices = np.array(city["vertices"]) * city["transform"]["scale"] + city["transform"]["translate"]
    objects = city["CityObjects"]
    solids = {name: shape for name in objects for shape in objects[name]["geometry"] if shape["type"] == "Solid"}
    plans = {name: vertices[[v for face in solids[name]["boundaries"][0] for v in face[0]], :2] for name in solids}
    lows, highs = (np.array([extreme(plan, 0) for plan in plans.values()]) for extreme in (np.min, np.max))
    roofs = []
    for (name, solid), low, high in zip(solids.items(), lows, highs, strict=True):
        if ((lows < high + 1) & (highs > low - 1)).all(1).sum() > 1:
            continue
        source, semantics = objects[name], solid["semantics"]
        parent = {"parent": source["parents"][0]} if "parents" in source else {}
        properties = {"id": name, "type": source["type"], **parent, **source["attributes"]}
        for (ring, *holes), index in zip(solid["boundaries"][0], semantics["values"][0], strict=True):
            if len(ring) == 4 and not holes and semantics["surfaces"][index]["type"] == "RoofSurface":
                width = np.linalg.norm((vertices[ring] - np.roll(vertices[ring], 1, 0))[:, :2], axis=1).min()
                roofs.append((width, vertices[ring].mean(0), properties))
    roofs.sort(key=lambda roof: -roof[0])
    expect(len(roofs) >= count, f"Den Haag has only {len(roofs)} free-standing roofs")
    return [(middle, properties) for _, middle, properties in roofs[:count]]


def write_awkward(path: Path) -> None:
    """Two roofs side by side, with the attributes in AWKWARD."""
    roofs = [{"type": "MultiSurface", "lod": 2, "boundaries": [[[n, n + 2, n + 3, n + 1]]]} for n in (0, 2)]
    objects = {f"roof {n}": {"type": "Building", "attributes": AWKWARD[n], "geometry": [roofs[n]]} for n in (0, 1)}
    vertices = [[81_000 + x, 455_000 + y, 5] for x in (0, 10, 20) for y in (0, 20)]
    header = {"type": "CityJSON", "version": "1.0", "metadata": {"referenceSystem": "urn:ogc:def:crs:EPSG::7415"}}
    path.write_text(json.dumps({**header, "CityObjects": objects, "vertices": vertices}))


def awkward_roofs(content: str) -> Cases:
    first = {**AWKWARD[0], "id": "roof 0", "type": "Building", "big": str(2**63)}
    second = {**AWKWARD[1], "id": "roof 1", "type": "Building", "attribute_id": 7}
    second["attribute_extras"] = second.pop("extras")
    if content == "glb":
        first.update(mixed="1", nested='{"a":[1]}')
        second.update(hu00F6he_m=second.pop("höhe m"), _3d=second.pop("3d"))
    return [([81_005, 455_010, 5], first), ([81_015, 455_010, 5], second)]


def pick(folder: Path, views: list[tuple[str, bool, Cases]]) -> Any:
    """Serve `folder` on the loopback address, and click on each view's targets."""
    (folder / "Cesium").symlink_to(tools() / "cesium/node_modules/cesium/Build/Cesium")
    (folder / "index.html").write_text("<!doctype html><body>")
    asked = [
        {"tileset": name, "coarse": coarse, "targets": to_world([target for target, _ in cases]).tolist()}
        for name, coarse, cases in views
    ]
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=str(folder))) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        return json.loads(run("node", ROOT / "ci/checks/pick.js", url, json.dumps(asked)))


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


def check_picking(folder: Path) -> None:
    write_awkward(folder / "awkward.json")
    roofs, views = largest_roofs(6), []
    for content in CONTENTS:
        den_haag, awkward = f"den-haag-{content}", f"awkward-{content}"
        run(TRUETILE, "build", DEN_HAAG, "-o", folder / den_haag, "--content", content, *SMALL_TILES)
        run(TRUETILE, "build", folder / "awkward.json", "-o", folder / awkward, "--content", content)
        validate(folder / awkward)
        views += [(den_haag, False, roofs), (den_haag, True, roofs), (awkward, False, awkward_roofs(content))]
    for (name, coarse, cases), picks in zip(views, pick(folder, views), strict=True):
        tiles = json.loads((folder / name / "manifest.json").read_text())["tiles"]
        level = "a coarse tile" if coarse else "a leaf"
        for (_, expected), found in zip(cases, picks, strict=True):
            expect(found is not None and found["properties"] == expected, f"{name}, {level}: {found} for {expected}")
            tile = next(tile for tile in tiles if tile["uri"] in found["url"])
            expect((tile["geometric_error"] > 0) == coarse, f"{name}: {tile['tile']} is not {level}")
        print(f"{name}: {len(cases)} of {len(cases)} picks from {level} give the right id and attributes")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        check_corpus(Path(folder))
        check_picking(Path(folder))


if __name__ == "__main__":
    main()
