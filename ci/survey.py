"""Textured meshes for the checks and benchmarks, generated on first use."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from meshes import cached, grid_faces, terrain_points

PAGE = 4096
# Between an island and the edge of its place on the page, in texels.
PADDING = 10
GRAIN_SIDE = 1024


def grain() -> NDArray[np.uint8]:
    """A colour image that tiles, with the spectrum of a photograph and some hard edges."""
    rng = np.random.default_rng(2)
    frequencies = np.hypot(np.fft.fftfreq(GRAIN_SIDE)[:, None], np.fft.rfftfreq(GRAIN_SIDE))

    def noise(falloff: float) -> NDArray[np.float64]:
        field = np.fft.irfft2(np.exp(2j * np.pi * rng.random(frequencies.shape)) / (frequencies + 2e-3) ** falloff)
        return np.asarray(field / field.std())[..., None]

    ground = np.where(noise(2.2) > 0.2, [150, 135, 115], [85, 115, 70])
    return np.asarray((ground + 20 * noise(1.2) + noise(1.6) * [8, 0, -8]).clip(10, 245), np.uint8)


def survey_obj(blocks: int = 142, cells: int = 10, texels: int = 10) -> Path:
    """Ground with buildings, as `blocks`² UV islands that are turned and shuffled among black pages.

    An island is `cells`² one-metre squares of `texels`² texels each. The defaults give 4 M triangles, 20,164 islands
    and 300 megapixels; `texels=29` gives 2 gigapixels.
    """
    slot = cells * texels + 2 * PADDING
    per_row = PAGE // slot

    def make(folder: Path) -> None:
        folder.mkdir()
        rng, side = np.random.default_rng(3), blocks * cells + 1
        points = terrain_points(np.arange(side, dtype=float), np.arange(side, dtype=float))
        plots = rng.uniform(-20, 12, (side // 13 + 1,) * 2).clip(0)
        points[:, 2] += plots[points[:, 1].astype(int) // 13, points[:, 0].astype(int) // 13]
        source = np.pad(grain(), [(0, slot), (0, slot), (0, 0)], "wrap")
        local = np.stack(np.meshgrid(np.arange(cells + 1), np.arange(cells + 1)), -1).reshape(-1, 2)
        faces = grid_faces(cells, range(cells))
        order = rng.permutation(blocks * blocks)
        with (folder / "survey.obj").open("w") as obj, (folder / "survey.mtl").open("w") as mtl:
            obj.write("mtllib survey.mtl\n")
            for part in np.array_split(points, len(points) // 100_000 + 1):
                obj.write("v %.4f %.4f %.4f\n" * len(part) % tuple(part.ravel().tolist()))
            for number, first in enumerate(range(0, len(order), per_row**2)):
                page = np.zeros((PAGE, PAGE, 3), np.uint8)
                mtl.write(f"newmtl page{number}\nmap_Kd page{number}.jpg\n")
                obj.write(f"usemtl page{number}\n")
                for place, island in enumerate(order[first : first + per_row**2]):
                    corner = np.array([island % blocks, island // blocks]) * cells
                    left, top = (corner * texels - PADDING) % GRAIN_SIDE
                    image, spots = source[top : top + slot, left : left + slot], local * texels + PADDING
                    for _ in range(island % 4):
                        image, spots = np.rot90(image), np.stack([spots[:, 1], slot - spots[:, 0]], 1)
                    x, y = place % per_row * slot, place // per_row * slot
                    page[y + 4 : y + slot - 4, x + 4 : x + slot - 4] = image[4:-4, 4:-4]
                    obj.write("vt %.6f %.6f\n" * len(spots) % tuple(((spots + [x, y]) / PAGE).ravel().tolist()))
                    vertices = ((local + corner) @ [1, side])[faces]
                    corners = np.stack([vertices, faces + (first + place) * len(local)], -1) + 1
                    obj.write("f %d/%d %d/%d %d/%d\n" * len(faces) % tuple(corners.ravel().tolist()))
                Image.fromarray(page[::-1]).save(folder / f"page{number}.jpg", quality=90)

    return cached(f"survey-{blocks}-{cells}-{texels}", make) / "survey.obj"


def poster_obj(side: int) -> Path:
    """Two triangles under one page of `side`² texels, each a centimetre wide."""

    def make(folder: Path) -> None:
        folder.mkdir()
        page, tile = Image.new("RGB", (side, side)), Image.fromarray(grain())
        for x, y in np.ndindex(side // GRAIN_SIDE, side // GRAIN_SIDE):
            page.paste(tile, (x * GRAIN_SIDE, y * GRAIN_SIDE))
        page.save(folder / "page.jpg", quality=85)
        (folder / "poster.mtl").write_text("newmtl page\nmap_Kd page.jpg\n")
        corners = "".join(
            f"v {u * side / 100} {v * side / 100} 0\nvt {u} {v}\n" for u, v in [(0, 0), (1, 0), (1, 1), (0, 1)]
        )
        (folder / "poster.obj").write_text(f"mtllib poster.mtl\nusemtl page\n{corners}f 1/1 2/2 3/3\nf 1/1 3/3 4/4\n")

    return cached(f"poster-{side}", make) / "poster.obj"
