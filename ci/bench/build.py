"""A 2 M triangle OBJ of terrain with buildings, beside whichever peers are on PATH."""

from __future__ import annotations

import shutil
import statistics
import tempfile
from pathlib import Path

from common import ROOT, TRUETILE, Arg, Timing, folder_bytes, print_table, timed
from meshes import town_obj

ROUNDS = 7


def main() -> None:
    source = town_obj()
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "out"
        ours: list[Arg] = [TRUETILE, "build", source, "-o", out]
        commands: dict[str, list[Arg]] = {
            "truetile": ours,
            "truetile --threads 1": [*ours, "--threads", 1],
            "truetile --compression draco": [*ours, "--compression", "draco"],
            "gltfpack -cc": ["gltfpack", "-cc", "-i", source, "-o", out / "town.glb"],
            "photo-tiler": ["photo-tiler", "-i", source, "-o", out, "--units", "m"],
            "Obj2Tiles": ["Obj2Tiles", source, out],
        }
        commands = {name: command for name, command in commands.items() if shutil.which(str(command[0]))}
        timings: dict[str, list[Timing]] = {name: [] for name in commands}
        sizes = {}
        # In turns, so that a slow spell of the machine falls on all alike.
        for _ in range(ROUNDS):
            for name, command in commands.items():
                # The first of two runs is not counted: it pays for whatever the tool before it left cold.
                for _ in range(2):
                    out.mkdir()
                    timing, sizes[name] = timed(*command), folder_bytes(out) / 1e6
                    shutil.rmtree(out)
                timings[name].append(timing)
        small = timed(
            TRUETILE, "build", ROOT / "fixtures/hamlet.obj", "-o", out, "--max-triangles", 1000, runs=21, fresh=out
        )

    wall = {name: statistics.median(run.wall_s for run in runs) for name, runs in timings.items()}
    rows = [
        [name, wall[name], wall[name] / wall["truetile"], statistics.median(run.cpu_s for run in runs)]
        + [round(max(run.peak_mib for run in runs)), sizes[name]]
        for name, runs in timings.items()
    ]
    print_table(["Tool", "Wall s", "÷ truetile", "CPU s", "Peak MiB", "Output MB"], rows)
    print(f"\nThe README's fixture, in tiles of 1,000 triangles: {small.wall_s * 1000:.0f} ms")


if __name__ == "__main__":
    main()
