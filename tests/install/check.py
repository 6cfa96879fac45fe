"""Installs sparsa into bare environments outside the checkout, and runs `jobs.py` in each.

sources  A wheel, an sdist and the last commit as a git URL, on every interpreter.
extras   Each extra alone, on the last interpreter; those with PyTorch on the first.
lowest   Each extra and none, at the lower bounds of pyproject.toml, on the first.

PyTorch is always the release that `make test` runs. It comes first and through pip, whose settings
may name a build for the CPU.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
JOBS = ROOT / "tests" / "install" / "jobs.py"
MODES = "sources", "extras", "lowest"
EXTRAS = "hdf5", "plot", "dask", "jax", "torch", "cuda"
WITH_TORCH = "torch", "cuda"
TORCH = "torch==2.13.0"
UV = sys.executable, "-m", "uv", "--quiet", "--no-python-downloads"


class Trial(NamedTuple):
    title: str
    python: str
    requirements: list[str]
    job: str


def lower_bounds(extra: str | None) -> list[str]:
    """Each dependency, and each of `extra` but PyTorch, pinned to its oldest admitted release."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    requirements = project["dependencies"] + project["optional-dependencies"].get(extra, [])
    if unbounded := [text for text in requirements if ">=" not in text]:
        sys.exit(f"pyproject.toml gives no lower bound for {', '.join(unbounded)}")
    return [text.replace(">=", "==") for text in requirements if not text.startswith("torch")]


def trials(modes: list[str], pythons: list[str], built: Path) -> Iterator[Trial]:
    (wheel,), (sdist,) = built.glob("*.whl"), built.glob("*.tar.gz")
    if "sources" in modes:
        sources = {"wheel": wheel, "sdist": sdist, "git URL": f"git+{ROOT.as_uri()}"}
        for python in pythons:
            for name, source in sources.items():
                yield Trial(name, python, [str(source)], "bare")
    if "extras" in modes:
        for extra in EXTRAS:
            python = pythons[0 if extra in WITH_TORCH else -1]
            yield Trial(f"[{extra}]", python, [f"{wheel}[{extra}]"], extra)
    if "lowest" in modes:
        yield Trial("lowest", pythons[0], [str(wheel), *lower_bounds(None)], "bare")
        for extra in EXTRAS:
            requirements = [f"{wheel}[{extra}]", *lower_bounds(extra)]
            yield Trial(f"lowest [{extra}]", pythons[0], requirements, extra)


def passes(trial: Trial, folder: Path) -> bool:
    """Whether sparsa installs into a new environment and does its job there."""
    # The environments take turns at one path, so that they share bytecode and compiled kernels.
    python = folder / "environment" / "bin" / "python"
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    variables |= {"PYTHONPYCACHEPREFIX": str(folder / "bytecode"), "MPLBACKEND": "agg"}
    variables |= {"SPARSA_CACHE_DIR": str(folder / "kernels")}
    pip = [sys.executable, "-m", "pip", "--python", python, "--quiet"]
    commands = [
        [*UV, "venv", "--clear", "--python", trial.python, python.parents[1]],
        *([[*pip, "install", "--no-compile", TORCH]] if trial.job in WITH_TORCH else []),
        [*UV, "pip", "install", "--python", python, *trial.requirements],
        [python, JOBS, trial.job],
    ]
    return not any(subprocess.call(command, cwd=folder, env=variables) for command in commands)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--pythons", nargs="+", default=[sys.executable], help="oldest first")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    options = parser.parse_args()
    pythons = [os.path.abspath(name) if os.sep in name else name for name in options.pythons]
    failures = 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run([*UV, "build", "--out-dir", folder / "built", ROOT], check=True)
        for trial in trials(options.modes, pythons, folder / "built"):
            passed = passes(trial, folder)
            failures += not passed
            print(
                f"{'passed' if passed else 'FAILED'}  {trial.title:<15}{trial.python}", flush=True
            )
    sys.exit(f"{failures} failed" if failures else 0)


if __name__ == "__main__":
    main()
