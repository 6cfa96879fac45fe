"""The `sparsa` command: its arguments, error messages and exit status."""

import argparse
import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

import sparsa
from sparsa.bench.libraries import PEERS
from sparsa.cli import commands
from sparsa.io.compression import COMPRESSIONS
from sparsa.io.formats import FORMATS

# What a shell reports for a program that a signal ended.
INTERRUPTED, PIPE_CLOSED, TERMINATED = 130, 141, 143


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {_one_line(message)}; see {self.prog} --help\n")


def _parser() -> argparse.ArgumentParser:
    formats = (
        f"A file's suffix tells its format: {', '.join(FORMATS)}. "
        f"Text may be compressed: {', '.join(COMPRESSIONS)}."
    )
    parser = _Parser(
        prog="sparsa", description="Inspect, convert, draw and time sparse files.", epilog=formats
    )
    parser.add_argument("--version", action="version", version=f"sparsa {sparsa.__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(run: Callable[..., None], file: str = "FILE") -> argparse.ArgumentParser:
        command = subparsers.add_parser(
            run.__name__, help=run.__doc__, description=run.__doc__, epilog=formats
        )
        command.add_argument("path", type=Path, metavar=file, help="the file to read")
        command.set_defaults(run=run)
        return command

    add(commands.info).add_argument(
        "--json", action="store_true", dest="as_json", help="print one JSON object"
    )
    add(commands.convert, "IN").add_argument(
        "output", type=Path, metavar="OUT", help="the file to write, or to replace once complete"
    )
    add(commands.spy).add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="PNG",
        help="write an image instead: .png, .svg or .pdf",
    )
    bench = add(commands.bench)
    bench.add_argument(
        "--width", type=int, default=64, metavar="N", help="columns of the dense operand (64)"
    )
    bench.add_argument(
        "--peers", nargs="*", choices=PEERS, metavar="NAME", help=f"only these: {', '.join(PEERS)}"
    )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    atexit.register(gc.freeze)  # collecting garbage among Numba's objects would delay the exit
    # SIGTERM becomes an exception, so that a half-written file is removed and workers are stopped.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(TERMINATED))
    try:
        try:
            options = vars(_parser().parse_args(arguments))
            options.pop("run")(**options)
        finally:
            _flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        return PIPE_CLOSED
    except Exception as error:
        print(f"sparsa: {_one_line(_cause(error))}", file=sys.stderr)
        return 1
    return 0


def _flush() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        # Python flushes once more as it exits, and would report the same failure again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    expected = isinstance(error, ValueError | TypeError | OSError | ImportError | MemoryError)
    return str(error) if expected and str(error) else repr(error)


def _one_line(text: str) -> str:
    """Escape control characters, which may come from a file and which a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
