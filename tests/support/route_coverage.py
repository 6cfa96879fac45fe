"""A pytest plugin that fails the run, and names the lines, if a route is never taken.

Every statement of the CPU's kernels and of the Python that launches them must run, and every
branch there must go both ways. So must each branch on a threshold in the rest of the package.
"""

import ast

import coverage
import kernel_marks
import numpy as np
import pytest
from kernel_marks import MARKS, RAN, WAS_FALSE, WAS_TRUE
from thresholds import PACKAGE

from sparsa.backends.cpu.runtime import machine

# What may stay untaken: a function or a statement, by its file and how it starts, or a whole file.
EXCUSED = []
if not machine.AVX512:
    BLOCKS = "merge pairing_of merge_blocks _cut_alike _count_blocks _write_blocks"
    EXCUSED += [
        *(("structure/merging.py", f"def {name}") for name in BLOCKS.split()),
        ("elementwise/arithmetic.py", "def apply_merged"),
        ("spgemm/__init__.py", "if _suits_bitmask"),
        ("spgemm/__init__.py", "return _run_phases(Bitmask"),
        ("spgemm/bitmask.py", ""),
    ]


class RouteCoverage:
    """Each worker measures its own tests, and the process that reports gathers their results."""

    def __init__(self):
        self.python = coverage.Coverage(
            None, branch=True, config_file=False, include=f"{PACKAGE}/*"
        )
        self.python.set_option("run:disable_warnings", ["no-data-collected"])  # beside workers
        self.untaken = []
        self.python.start()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node):
        arcs, marks = getattr(node, "workeroutput", {}).get("routes", ({}, bytes(MARKS.size)))
        self.python.get_data().add_arcs(arcs)
        MARKS[...] |= np.frombuffer(marks, MARKS.dtype).reshape(MARKS.shape)

    def pytest_sessionfinish(self, session):
        self.python.stop()
        data = self.python.get_data()
        if hasattr(session.config, "workeroutput"):
            arcs = {file: data.arcs(file) for file in data.measured_files()}
            session.config.workeroutput["routes"] = arcs, MARKS.tobytes()
        elif session.exitstatus == pytest.ExitCode.OK:
            paths = sorted(PACKAGE.rglob("*.py"))
            self.untaken = [line for path in paths for line in untaken(path, self.python)]
            if self.untaken:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        if self.untaken:
            terminalreporter.section("routes that no test takes", red=True)
            terminalreporter.line("\n".join(self.untaken))


def untaken(path, python):
    """A line of the report for each statement of this file that is not fully taken or excused."""
    text, name = path.read_text(encoding="utf-8"), path.relative_to(PACKAGE).as_posix()
    compiled = str(path) in kernel_marks.FILES
    if not (compiled or "tuning." in text):
        return
    marks = MARKS[kernel_marks.FILES.index(str(path))] if compiled else np.zeros((0, 3), bool)
    missing, exits = python.analysis2(str(path))[3], python.branch_stats(str(path))
    excused = tuple(start for file, start in EXCUSED if name.endswith(file))
    for function in functions(ast.parse(text), generating_code=path.parent.name == "simd"):
        for node in statements(function) if compiled else branches_on_thresholds(function):
            line = text.splitlines()[node.lineno - 1].strip()
            if line.startswith(excused) or f"def {function.name}" in excused:
                continue
            mark = marks[node.lineno : last_line_of_head(node) + 1].any(axis=0)
            if mark[RAN]:
                branches = isinstance(node, ast.If | ast.While) or mark[WAS_FALSE] or mark[WAS_TRUE]
                one_way = branches and not (mark[WAS_FALSE] and mark[WAS_TRUE])
            else:
                possible, taken = exits.get(node.lineno, (0, 0))
                one_way = taken < possible
            if node.lineno in missing and not mark[RAN]:
                yield f"src/sparsa/{name}:{node.lineno} never runs: {line}"
            elif one_way:
                yield f"src/sparsa/{name}:{node.lineno} goes only one way: {line}"


def functions(module, generating_code):
    """The functions and methods of a `module`, less those that run only to compile a kernel."""
    for node in module.body:
        for function in node.body if isinstance(node, ast.ClassDef) else [node]:
            if isinstance(function, ast.FunctionDef):
                decorators = {*map(ast.unparse, function.decorator_list)}
                if "inline" in decorators or not (generating_code or "intrinsic" in decorators):
                    yield function


def statements(function):
    """Those of `function`, less the ones for which a kernel has no code that could be marked."""
    inner = (node for statement in function.body for node in ast.walk(statement))
    marked = (node for node in inner if isinstance(node, ast.stmt) and not is_free(node))
    return sorted(marked, key=lambda node: node.lineno)


def is_free(node):
    """Whether it is `while True`, or only gives variables new names."""
    if isinstance(node, ast.Assign):
        sides = *node.targets, node.value
        return all(type(x) is ast.Name for side in sides for x in getattr(side, "elts", [side]))
    return isinstance(node, ast.While) and isinstance(node.test, ast.Constant)


def branches_on_thresholds(function):
    """The `if` statements that read a threshold, or a variable that was computed from one."""
    derived = {"tuning"}
    for node in statements(function):
        if isinstance(node, ast.Assign) and "tuning" in names(node.value):
            derived |= names(node.targets[0]) - {"self"}
        elif isinstance(node, ast.If) and names(node.test) & derived:
            yield node


def names(node):
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def last_line_of_head(node):
    """Where a statement ends, without any that are nested in it."""
    return max(node.body[0].lineno - 1, node.lineno) if hasattr(node, "body") else node.end_lineno
