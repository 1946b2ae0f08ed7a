"""Install the last commit in each way that users do, and try it outside the checkout.

Needs git, uv and a package index. Prints one Markdown table, and fails if any install does.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def run_command(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.check_output(command, cwd=cwd, text=True)


def check_install(installer: str, source: str, venv: Path) -> None:
    """Each sample must get the label in its file name."""
    run_command(sys.executable, "-m", "venv", venv)
    if installer == "pip":
        run_command(venv / "bin/pip", "install", "--quiet", "--no-compile", source)
    else:
        run_command("uv", "pip", "install", "--quiet", "--python", venv, source)
    samples = shutil.copytree(ROOT / "corpora/samples", venv / "samples")
    # An empty environment and a new home directory, so that no existing model answers.
    command = ["env", "-i", f"HOME={venv}", "bin/spamnb", "classify", "--json"]
    lines = run_command(*command, samples, cwd=venv).splitlines()
    labels = {Path(row["source"]).stem: row["label"] for row in map(json.loads, lines)}
    if labels != {path.stem: path.stem.split("-")[1] for path in samples.iterdir()}:
        raise SystemExit(f"{installer} install {source} gives wrong verdicts: {labels}")


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        clone, output_directory = Path(directory, "spamnb"), Path(directory, "dist")
        run_command("git", "clone", "--quiet", ROOT, clone)
        run_command("uv", "build", "--quiet", "-p", sys.executable, "-o", output_directory, clone)
        sources = {
            "wheel": str(next(output_directory.glob("*.whl"))),
            "sdist": str(next(output_directory.glob("*.tar.gz"))),
            "git URL": f"git+{clone.as_uri()}",
        }
        print("| Installer | Source | Result |\n|---|---|---|")
        for installer, name in product(["pip", "uv"], sources):
            with tempfile.TemporaryDirectory(dir=directory) as venv:
                check_install(installer, sources[name], Path(venv))
            print(f"| {installer} | {name} | The samples are classified correctly |", flush=True)


if __name__ == "__main__":
    main()
