"""Textured meshes against libigl and the official validator, and as CesiumJS draws them."""

from __future__ import annotations

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from common import CORPUS, TRUETILE, Arg, audit, expect, run, timed, tools, validate
from survey import poster_obj, survey_obj

BACKGROUND = (0x20, 0x30, 0x4A)
ROOT_BYTES = 500_000


def sources() -> list[Path]:
    files = sorted((CORPUS / "photogrammetry").rglob("*"))
    meshes = [file for file in files if file.suffix in {".obj", ".ply", ".glb", ".gltf"}]
    return [survey_obj(cells=2, texels=6), *meshes]


def tiles_of(out: Path) -> Any:
    return json.loads((out / "manifest.json").read_text())["tiles"]


def check(source: Path, out: Path) -> str:
    run(TRUETILE, "build", source, "-o", out)
    validate(out)
    report = audit(out, "--most", 8, "--samples", 3000)
    root = out / json.loads((out / "tileset.json").read_text())["root"]["content"]["uri"]
    expect(root.stat().st_size < ROOT_BYTES, f"{source.name}: the root is {root.stat().st_size} bytes")
    return f"{source.name}: {report['tiles']} tiles, {report['bytes']} bytes, {root.stat().st_size} in the root"


def check_large_page(out: Path) -> str:
    peak_mib = timed(TRUETILE, "build", poster_obj(16_384), "-o", out).peak_mib
    run(TRUETILE, "check", out, "--max-texture-size", 2048)
    sizes = [tile["texel_size"] for tile in tiles_of(out) if tile["geometric_error"] == 0]
    expect(all(abs(size - 0.01) < 1e-4 for size in sizes) and bool(sizes), "a leaf lost the page's resolution")
    expect(peak_mib < 700, f"a 16,384² page took {peak_mib:.0f} MiB")
    return f"a 16,384² page: {len(sizes)} leaves at full resolution in {peak_mib:.0f} MiB"


def pictures(out: Path, thresholds: list[float]) -> list[NDArray[np.float64]]:
    """An oblique view that the ground fills, at each maximumScreenSpaceError."""
    view = {
        "position": [60, 35, 55],
        "direction": [0, 0.45, -1],
        "up": [0, 0, 1],
        "fovy": 45,
        "width": 480,
        "height": 480,
    }
    poses = [{"maximumScreenSpaceError": threshold, "name": f"at-{threshold}"} for threshold in thresholds]
    plan, folder = out.with_suffix(".json"), out.with_suffix(".pictures")
    plan.write_text(json.dumps({"defaults": view, "poses": poses}))
    seen = json.loads(run("node", tools() / "cesium/probe.mjs", out, plan, "--png", folder))
    return [np.asarray(Image.open(pose["png"]).convert("RGB"), float) for pose in seen["poses"]]


def check_in_cesium(scratch: Path) -> str:
    """Each level and format looks like the lossless leaves: no hole, dark seam or shift of colour."""
    source = survey_obj(blocks=12)

    def build(name: str, *options: Arg) -> Path:
        run(TRUETILE, "build", source, "-o", scratch / name, *options)
        return scratch / name

    (truth,) = pictures(build("png", "--texture", "png"), [0.01])
    shown = dict(zip(["default", "coarse", "coarsest"], pictures(build("jpeg"), [16, 48, 120]), strict=True))
    (shown["webp"],) = pictures(build("webp", "--texture", "webp", "--compression", "draco"), [16])
    for name, picture in shown.items():
        holes = int((picture == BACKGROUND).all(2).sum())
        shift = np.abs((picture - truth).mean((0, 1))).max()
        dark = int((picture.sum(2) < truth.sum(2).min() - 45).sum())
        expect(holes == 0 and shift < 2 and dark == 0, f"{name}: {holes} holes, {dark} dark pixels, shift {shift:.1f}")
    psnr = 10 * np.log10(255**2 / ((shown["default"] - truth) ** 2).mean())
    expect(psnr > 30, f"the default threshold gives {psnr:.1f} dB")
    return f"in CesiumJS: no holes or dark seams, {psnr:.1f} dB at the default threshold"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        scratch = Path(folder)
        checks = [pool.submit(check, source, scratch / str(index)) for index, source in enumerate(sources())]
        checks += [pool.submit(check_large_page, scratch / "poster"), pool.submit(check_in_cesium, scratch)]
        for done in checks:
            print(done.result(), flush=True)


if __name__ == "__main__":
    main()
