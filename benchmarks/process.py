"""The runner's end of the line to a worker."""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from benchmarks import ROOT

TIMEOUT_SECONDS = 600  # a turn that takes this long has hung


class WorkerDiedError(Exception):
    pass


class Worker:
    """A process of `worker.py`. It is suspended between requests, since idle thread pools spin."""

    def __init__(
        self, library: str, suite: str, folder: Path, variables: Mapping[str, str]
    ) -> None:
        # Made here, because a killed worker cannot remove its files.
        self.scratch = tempfile.TemporaryDirectory()
        self.log = Path(self.scratch.name, "log")
        with self.log.open("w") as log:
            self.process = psutil.Popen(
                [sys.executable, "-m", "benchmarks.worker", library, suite, folder],
                cwd=ROOT,
                env={**os.environ, **variables, "TMPDIR": self.scratch.name},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )

    def ask(self, *request: Any) -> Any:
        watchdog = threading.Timer(TIMEOUT_SECONDS, self.process.kill)
        watchdog.start()
        try:
            self.process.resume()
            pickle.dump(request, self.process.stdin)
            self.process.stdin.flush()
            reply = pickle.load(self.process.stdout)
            self.process.suspend()
            return reply
        except (BrokenPipeError, EOFError, pickle.UnpicklingError, psutil.NoSuchProcess) as error:
            status = self.process.wait()
            last_words = self.log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise WorkerDiedError(f"exit status {status}: {last_words}") from error
        finally:
            watchdog.cancel()

    def close(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self.process.kill()
        self.process.communicate()
        self.scratch.cleanup()
