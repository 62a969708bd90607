"""The same bytes by every route, and a whole tileset after every kind of failure."""

from __future__ import annotations

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jsonschema

from common import CORPUS, ROOT, TRUETILE, Arg, expect, run
from meshes import terrain, write_ply

SNAKEMAKE = [sys.executable, "-m", "snakemake"]
SCHEMA = json.loads((ROOT / "docs/manifest.schema.json").read_text())


def contents(folder: Path) -> dict[Path, bytes]:
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def start(*command: Arg, cwd: Path | None = None) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [str(word) for word in command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=cwd
    )


def blocks(folder: Path, side: int, seed: int) -> Path:
    folder.mkdir()
    for x, y in [(0, 0), (0, 1), (1, 0), (1, 1)]:
        write_ply(folder / f"{x}-{y}.ply", *terrain(side, side, (side * x, side * y), seed))
    return folder


def seconds(*command: Arg) -> float:
    began = time.perf_counter()
    run(*command)
    return time.perf_counter() - began


def kill_a_worker(workflow: subprocess.Popen[bytes], work: Path) -> None:
    """Kill the first job of the tiling stage that is seen running in `work`."""
    while workflow.poll() is None:
        for process in Path("/proc").glob("[0-9]*"):
            try:
                words = (process / "cmdline").read_bytes().split(b"\0")
                if words[1:4] == [b"job", b".", b"tile"] and (process / "cwd").resolve() == work.resolve():
                    os.kill(int(process.name), signal.SIGKILL)
                    return
            except OSError:
                continue
    expect(False, "the workflow ended before a worker could be killed")


def every_route(source: Path, options: list[Arg], scratch: Path, kill_worker: bool) -> None:
    scratch.mkdir()
    build: list[Arg] = [TRUETILE, "build", source, *options, "-o"]
    whole = seconds(*build, scratch / "first")
    jsonschema.validate(json.loads((scratch / "first/manifest.json").read_text()), SCHEMA)
    run(*build, scratch / "one-thread", "--threads", 1)
    run(*build, scratch / "seven-threads", "--threads", 7)
    run(*build, scratch / "small-memory", "--memory", "256MiB")
    run(TRUETILE, "build", source.name, *options, "-o", scratch / "other-folder", cwd=source.parent)
    run(TRUETILE, "rebuild", scratch / "first/manifest.json", "-o", scratch / "rebuilt")

    killed = start(*build, scratch / "resumed")
    time.sleep(0.6 * whole)
    killed.kill()
    killed.wait()
    run(*build, scratch / "resumed", "--force")

    # Snakemake must take this name as text.
    work = scratch.with_name(scratch.name + " work $(false) 'q'")
    run(TRUETILE, "plan", source, *options, "-o", scratch / "planned", "--work", work, "--jobs", 3, "--job-threads", 1)
    workflow = start(*SNAKEMAKE, "--cores", 3, cwd=work)
    if kill_worker:
        kill_a_worker(workflow, work)
    expect(workflow.wait() == 0, f"the workflow failed on {source.name}")

    first = contents(scratch / "first")
    for route in scratch.iterdir():
        expect(contents(route) == first, f"{source.name}: {route.name} differs from a plain build")
    print(f"{source.name}: {len(list(scratch.iterdir()))} routes give the same {len(first)} files", flush=True)


def kills(old: Path, new: Path, scratch: Path) -> None:
    scratch.mkdir()
    run(TRUETILE, "build", old, "-o", scratch / "old", "--max-triangles", 2000)
    build: list[Arg] = [TRUETILE, "build", new, "--max-triangles", 2000, "--force", "-o"]
    whole = seconds(*build, scratch / "new")
    versions = [contents(scratch / name) for name in ("old", "new")]
    out, seen, rng = scratch / "out", [0, 0], random.Random(0)
    for _ in range(100):
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(scratch / "old", out)
        # What a killed run leaves is kept, so later kills also land in resumed builds and near the end.
        process = start(*build, out)
        time.sleep(1.2 * whole * rng.random() ** 2)
        process.kill()
        process.wait()
        expect(contents(out) in versions, "a kill left a tileset that is neither the old one nor the new")
        seen[versions.index(contents(out))] += 1
    expect(min(seen) > 0, "every kill fell on the same side of publishing")
    print(f"100 kills left the old tileset {seen[0]} times and the new one {seen[1]} times")


def full_disk(old: Path, new: Path, disk: Path) -> None:
    """Shrink a small file system until the build fails at each stage in turn."""
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk], check=False).returncode:
        print("NOT CHECKED: a full disk, because mounting a file system needs root")
        return
    try:
        out, failures = disk / "out", 0
        run(TRUETILE, "build", old, "-o", out)
        before = contents(out)
        used_kib = shutil.disk_usage(disk).used // 1024
        # With its scratch files elsewhere, it is the output that runs out of room.
        for elsewhere in ([], ["--work", str(disk.with_name("work"))]):
            for spare_kib in (8, 100, 300):
                run("mount", "-o", f"remount,size={used_kib + spare_kib}k", disk)
                run(TRUETILE, "build", new, "-o", out, "--force", *elsewhere, codes=[2])
                expect(contents(out) == before and list(disk.iterdir()) == [out], "a full disk left a mess")
                failures += 1
        print(f"{failures} builds on a full disk left the old tileset whole")
    finally:
        run("umount", disk)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        every_route(blocks(scratch / "blocks", 400, 0), [], scratch / "plain", kill_worker=True)
        textured, city = CORPUS / "photogrammetry/venus-statue/venus.gltf", CORPUS / "city/den-haag/DenHaag_01.json"
        every_route(textured, [], scratch / "textured", kill_worker=False)
        every_route(city, ["--max-triangles", 4000], scratch / "city", kill_worker=False)
        old, new = blocks(scratch / "old", 100, 1), blocks(scratch / "new", 120, 2)
        kills(old, new, scratch / "kills")
        full_disk(old, new, scratch / "disk")


if __name__ == "__main__":
    main()
