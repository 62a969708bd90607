"""Build a generated city of 200,000 buildings and about 10 million triangles, as one CityJSON file."""

from __future__ import annotations

import argparse
import json
import math
import random
import shutil
import tempfile
from pathlib import Path

from common import DATA, TRUETILE, expect, folder_bytes, print_table, timed

MOST_SECONDS = 30
MOST_MIB = 1536
MOST_ROOT_BYTES = 1_000_000

PLOT_METRES = 20
STREET_METRES = 14
PLOTS_PER_BLOCK = (6, 2)
# Anticlockwise, within the square from -1 to 1. Each is star-shaped about the origin, so a roof can be a shrunk copy.
FOOTPRINTS = [
    [(-1, -1), (1, -1), (1, 0.3), (0.3, 0.3), (0.3, 1), (-1, 1)],
    [(-0.5, -1), (0.5, -1), (0.5, -0.2), (1, -0.2), (1, 1), (-1, 1), (-1, -0.2), (-0.5, -0.2)],
    [(-1, -1), (0.4, -1), (0.4, -0.5), (1, -0.5), (1, 0.6), (0.5, 0.6), (0.5, 1), (-0.5, 1), (-0.5, 0.4), (-1, 0.4)],
    [(-0.6, -1), (0.6, -1), (0.6, -0.5), (1, -0.5), (1, 0.5), (0.6, 0.5)]
    + [(0.6, 1), (-0.6, 1), (-0.6, 0.5), (-1, 0.5), (-1, -0.5), (-0.6, -0.5)],
]
SURFACES = [{"type": "GroundSurface"}, {"type": "WallSurface"}, {"type": "RoofSurface"}]
USES = ["housing", "housing", "housing", "office", "shop", "school"]


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def building(rng: random.Random, x: float, y: float, centrality: float, first: int) -> tuple[object, list[list[int]]]:
    """A closed solid with a hipped roof, and its vertices in millimetres. `first` is the index of the first."""
    footprint, turn = rng.choice(FOOTPRINTS), rng.randrange(4) * math.pi / 2 + rng.gauss(0, 0.03)
    width, depth, sin, cos = rng.uniform(5, 9), rng.uniform(5, 9), math.sin(turn), math.cos(turn)
    storeys = 2 + int(rng.expovariate(1) * (0.6 + 14 * centrality**2))
    ground = 20 + 15 * math.sin(x / 900) * math.cos(y / 1300)
    eaves, ridge = ground + 3 * storeys, ground + 3 * storeys + rng.uniform(1, 4)
    plan = [(u * width * cos - v * depth * sin, u * width * sin + v * depth * cos) for u, v in footprint]
    vertices = [
        [round(1000 * (x + scale * u)), round(1000 * (y + scale * v)), round(1000 * z)]
        for scale, z in [(1, ground), (1, eaves), (0.4, ridge)]
        for u, v in plan
    ]
    n = len(plan)
    bands = [
        [[start + i, start + (i + 1) % n, start + n + (i + 1) % n, start + n + i]]
        for start in (first, first + n)
        for i in range(n)
    ]
    floor, top = list(reversed(range(first, first + n))), list(range(first + 2 * n, first + 3 * n))
    solid = {
        "type": "Solid",
        "lod": "2.2",
        "boundaries": [[[floor], *bands, [top]]],
        "semantics": {"surfaces": SURFACES, "values": [[0] + [1] * n + [2] * (n + 1)]},
    }
    attributes = {
        "measuredHeight": round(ridge - ground, 2),
        "storeysAboveGround": storeys,
        "yearOfConstruction": rng.randrange(1880, 2025),
        "function": rng.choice(USES),
    }
    return {"type": "Building", "attributes": attributes, "geometry": [solid]}, vertices


def generate(buildings: int) -> Path:
    """A street grid on rolling ground, with a high-rise centre. It is kept between runs."""
    path = DATA / f"city-{buildings}.city.json"
    if path.exists():
        return path
    DATA.mkdir(parents=True, exist_ok=True)
    rng, side, count = random.Random(1), math.isqrt(buildings - 1) + 1, 0
    header = {
        "type": "CityJSON",
        "version": "2.0",
        "metadata": {"referenceSystem": "https://www.opengis.net/def/crs/EPSG/0/25832"},
        "transform": {"scale": [0.001] * 3, "translate": [560_000, 5_930_000, 0]},
    }
    unfinished = path.with_suffix(".part")
    with unfinished.open("w") as file, tempfile.TemporaryFile("w+") as all_vertices:
        file.write(compact(header)[:-1] + ',"CityObjects":{')
        for number in range(buildings):
            plot = (number % side, number // side)
            x, y = (at * PLOT_METRES + at // per * STREET_METRES for at, per in zip(plot, PLOTS_PER_BLOCK, strict=True))
            centrality = math.exp(-((math.dist(plot, (side / 2, side / 2)) / (0.2 * side)) ** 2))
            city_object, vertices = building(rng, x, y, centrality, count)
            comma = "," if number else ""
            file.write(f'{comma}"B{number:06}":{compact(city_object)}')
            all_vertices.write(comma + compact(vertices)[1:-1])
            count += len(vertices)
        file.write('},"vertices":[')
        all_vertices.seek(0)
        shutil.copyfileobj(all_vertices, file)
        file.write("]}")
    return unfinished.rename(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--buildings", type=int, default=200_000)
    buildings = parser.parse_args().buildings
    source, output = generate(buildings), DATA / f"city-{buildings}-tiles"
    timing = timed(TRUETILE, "build", source, "-o", output, "--threads", 2, fresh=output)
    tiles = json.loads((output / "manifest.json").read_text())["tiles"]
    triangles = sum(tile["triangles"] for tile in tiles if tile["geometric_error"] == 0)
    root_bytes = tiles[0]["bytes"]
    sizes = [folder_bytes(output) / 1e6, root_bytes / 1e6]
    print_table(
        ["buildings", "triangles", "wall s", "CPU s", "peak MiB", "tiles", "total MB", "root MB"],
        [[buildings, triangles, timing.wall_s, timing.cpu_s, timing.peak_mib, len(tiles), *sizes]],
    )
    expect(root_bytes < MOST_ROOT_BYTES, f"the root has {root_bytes} bytes")
    expect(timing.peak_mib < MOST_MIB, f"the build took {timing.peak_mib:.0f} MiB")
    expect(timing.wall_s < MOST_SECONDS, f"the build took {timing.wall_s:.1f} s")


if __name__ == "__main__":
    main()
