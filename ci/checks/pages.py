"""Opens the streaming report and the viewer in headless Chromium, and reads back what the viewer saves.

`--keep DIR` leaves the screenshots there.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from common import ROOT, TRUETILE, expect, run, tools

DRIVER = ROOT / "ci/checks/pages.js"
# Valid in a file name, and would run if a page took it for markup. pages.js looks for it.
HOSTILE = "<img src=x onerror=alert(1)>"


@contextmanager
def viewer(tileset: Path) -> Iterator[str]:
    """Serve a tileset with the outside checks' copy of CesiumJS, and give the address."""
    command: list[str | Path] = [
        TRUETILE,
        "view",
        tileset,
        "--cesium",
        tools() / "cesium/node_modules/cesium",
        "--json",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield json.loads(server.stdout.readline())["url"]
        finally:
            server.terminate()


def hamlet(scratch: Path) -> Path:
    """The fixture, built with the hostile name on its folder and its one feature."""
    (scratch / "hamlet.obj").write_text(f"o {HOSTILE}\n" + (ROOT / "fixtures/hamlet.obj").read_text())
    options = ["--features", "--max-triangles", "200", "--anchor", "4.9,52.4,0"]
    run(TRUETILE, "build", scratch / "hamlet.obj", "-o", scratch / HOSTILE, *options)
    return scratch / HOSTILE


def check_report(tileset: Path, shots: Path) -> None:
    document = json.loads((tileset / "tileset.json").read_text())
    document["root"]["children"][0]["content"]["uri"] = f"</script>{HOSTILE}.glb"
    (tileset / "broken.json").write_text(json.dumps(document))
    run(TRUETILE, "stream", tileset / "broken.json", "--client", "three", "--tune", "--report", shots / "report.html")
    run("node", DRIVER, "report", (shots / "report.html").as_uri(), shots)


def check_viewer(tileset: Path, shots: Path) -> None:
    with viewer(tileset) as url:
        run("node", DRIVER, "viewer", url, shots)
    flown = json.loads(run(TRUETILE, "stream", tileset, "--path", shots / "path.json", "--json"))
    expect(flown["route_seconds"] > 0 and flown["runs"][0]["requests"] > 0, "the saved path goes nowhere")
    traced = json.loads(run(TRUETILE, "stream", tileset, "--read-trace", shots / "trace.jsonl", "--json"))
    sse, captured = traced["agreement"]["sse"], traced["runs"][0]
    expect(sse is not None and max(1 - sse["p10"], sse["p90"] - 1) < 1e-4, f"the trace's errors are not ours: {sse}")
    expect(captured["requests"] > 1 and captured["full_detail_seconds"] is not None, f"the trace is bare: {captured}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="DIR")
    keep = parser.parse_args().keep
    with tempfile.TemporaryDirectory() as folder:
        shots = (keep or Path(folder)).resolve()
        shots.mkdir(exist_ok=True)
        tileset = hamlet(Path(folder))
        check_report(tileset, shots)
        check_viewer(tileset, shots)
    print("the report and the viewer work")


if __name__ == "__main__":
    main()
