"""Both ends of the line to a worker process. Requests and replies are lines of JSON."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from typing import Any, TextIO

import psutil

ROOT = Path(__file__).resolve().parent.parent
TIMEOUT_SECONDS = 120  # a turn that takes this long has hung


class WorkerDiedError(Exception):
    pass


class Worker:
    """`python -m MODULE LIBRARY FOLDER`, suspended between requests as idle thread pools spin."""

    def __init__(
        self,
        module: str,
        library: str,
        folder: Path = ROOT,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the process)
        # Made here, because a killed worker cannot remove its own files.
        self.scratch = tempfile.TemporaryDirectory()
        self.process = psutil.Popen(
            [sys.executable, "-m", module, library, folder.resolve()],
            cwd=ROOT,
            env={**os.environ, **(environment or {}), "TMPDIR": self.scratch.name},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            bufsize=0,
        )
        self.greeting = self._receive()

    def ask(self, request: Any) -> Any:
        # A dead worker is reported by `_receive`.
        with suppress(BrokenPipeError, psutil.NoSuchProcess):
            self.process.resume()
            self.process.stdin.write(json.dumps(request).encode() + b"\n")
        return self._receive()

    def close(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self.process.kill()
        self.process.communicate()
        self.log.close()
        self.scratch.cleanup()

    def _receive(self) -> Any:
        watchdog = threading.Timer(TIMEOUT_SECONDS, self.process.kill)
        watchdog.start()
        try:
            line = self.process.stdout.readline()
        finally:
            watchdog.cancel()
        if line:
            self.process.suspend()
            return json.loads(line)
        status = self.process.wait()
        self.log.seek(0)
        last_words = self.log.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise WorkerDiedError(f"exit status {status}: {last_words}")


def process_time(code: str) -> float:
    """The seconds that a new Python process takes to run `code`."""
    start = perf_counter()
    subprocess.check_output([sys.executable, "-c", code], cwd=ROOT)
    return perf_counter() - start


def take_output() -> TextIO:
    """Standard output, for replies alone: whatever a library prints now goes to standard error."""
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return replies


def serve(replies: TextIO, greeting: dict[str, Any], **answers: Callable[..., Any]) -> None:
    """Greet, and then answer each request: a list of the name of an answer and its arguments."""
    print(json.dumps(greeting), file=replies)
    for request, *arguments in map(json.loads, sys.stdin):
        print(json.dumps(answers[request](*arguments)), file=replies)
