"""Runs each page's `sh` blocks, in order, in a scratch folder, and follows its links."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from pathlib import Path

from common import ROOT, TRUETILE, expect, run


def main() -> None:
    os.environ["PATH"] = f"{TRUETILE.parent}{os.pathsep}{os.environ['PATH']}"
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        text = page.read_text()
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
            expect((page.parent / target).exists(), f"{page.name} links to {target}, which does not exist")
        blocks = re.findall(r"^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
        # The tests have just run, and the program has just been built.
        script = "".join(blocks).replace("cargo run --release -- ", "truetile ").replace("cargo test --locked", ":")
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree(ROOT / "fixtures", Path(folder) / "fixtures")
            run("bash", "-euo", "pipefail", "-c", script, cwd=Path(folder))
        print(f"{page.name}: {len(blocks)} blocks ran")


if __name__ == "__main__":
    main()
