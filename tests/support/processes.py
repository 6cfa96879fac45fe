"""Running a script in a new interpreter, for behaviour that belongs to a whole process."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
import time
import traceback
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


def in_a_child(task):
    """Whether `task()` is true in a forked child of a script. One that hangs counts as false."""
    sys.stdout.flush()
    if not (child := os.fork()):
        signal.alarm(PATIENCE // 2)
        succeeded = False
        try:
            succeeded = task()
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            os._exit(0 if succeeded else 1)
    return os.waitpid(child, 0)[1] == 0


@contextlib.contextmanager
def on_import(module, action):
    """In a script, call `action()` when the import of `module` first begins. That must happen."""
    pending = [action]

    def notice(event, arguments):
        # Unlike a finder, an audit hook runs outside the interpreter's global import lock.
        if event == "import" and arguments[0] == module and pending:
            pending.pop()()

    sys.addaudithook(notice)
    yield
    assert not pending, f"{module} was not imported"


def until_it_waits_for_a_module(thread):
    """Return once the thread with this identifier is taking the lock of a module."""
    while sys._current_frames()[thread].f_code.co_qualname != "_ModuleLock.acquire":
        time.sleep(0.01)
