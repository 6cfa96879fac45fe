"""Running a script in a new interpreter, for behaviour that belongs to a whole process."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

PATIENCE = 60  # seconds: only a process that hangs gets there
SETTINGS = ("SPARSA_NUM_THREADS", "OMP_NUM_THREADS")


def start(*parts, **environment):
    """Start the script made of `parts`, with no thread settings but those in `environment`.

    It can import the modules in this folder.
    """
    prelude = f"import sys; sys.path.append({str(Path(__file__).parent)!r})"
    inherited = {name: value for name, value in os.environ.items() if name not in SETTINGS}
    return subprocess.Popen(
        [sys.executable, "-c", "\n".join(map(textwrap.dedent, (prelude, *parts)))],
        env=inherited | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, patience=PATIENCE):
    """What `process` printed. It must succeed."""
    try:
        output, errors = process.communicate(timeout=patience)
    finally:
        process.kill()
    assert process.returncode == 0, f"{output[-200:]}\n{errors}"
    return output.strip()


def run(*parts, **environment):
    """What the script made of `parts` prints. It must succeed."""
    return finish(start(*parts, **environment))
