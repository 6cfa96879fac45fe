"""Runs the suites that `verdicts.toml` names, and holds their failures against its list."""

import collections
import functools
import linecache
import os
import re
import sys
import tomllib
import zlib
from pathlib import Path

import as_pydata
import as_scipy
import numpy as np
import pytest
import spellings

import sparsa

PATH = Path(__file__).with_name("verdicts.toml")
TABLE = tomllib.loads(PATH.read_text())
LIBRARIES = {"pydata": as_pydata, "scipy": as_scipy}
FORMATS = {"coo", "csc", "csr", "dok", "gcxs"}
KINDS = ["rule", "theirs", "unlisted"]
SOURCE = os.path.dirname(sparsa.__file__) + os.sep

outcomes = collections.defaultdict(collections.Counter)  # of each suite
explained = collections.Counter()  # failures, by the reason and the test
miscounted = []


class Suites(pytest.File):
    def collect(self):
        for name in TABLE["suites"]:
            library, module = name.split("/")
            suite = pytest.Module.from_parent(self, path=self.path, name=name, nodeid=name)
            suite.obj = LIBRARIES[library].load(module)
            yield suite


def pytest_configure(config):
    for marker in "fail_slow", "slow", "thread_unsafe":
        config.addinivalue_line("markers", f"{marker}: one of SciPy's")
    spellings.teach()


def pytest_collect_file(file_path, parent):
    return Suites.from_parent(parent, path=file_path) if file_path == PATH else None


def pytest_collection_modifyitems(items):
    """One case of those that differ only in a storage format, and none excused beforehand."""
    distinct = {}
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        distinct.setdefault((_test_of(item), _without_formats(parameters)), item)
        item.own_markers[:] = [mark for mark in item.own_markers if mark.name != "xfail"]
    items[:] = distinct.values()


@pytest.fixture(scope="session")
def rng():
    return as_pydata.RNG


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    as_pydata.RNG.bit_generator.state = np.random.PCG64(zlib.crc32(item.nodeid.encode())).state


@pytest.fixture(autouse=True)
def any_wording(monkeypatch):
    """The kind of an error is judged, and its message is not."""
    monkeypatch.setattr(pytest.ExceptionInfo, "match", lambda *_: True)
    monkeypatch.setattr(pytest, "raises", functools.partial(_unworded, pytest.raises))


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call():
    """A case that ends well without a call into sparsa has judged nothing."""

    def watch(frame, event, arg):
        if frame.f_code.co_filename.startswith(SOURCE):
            sys.setprofile(None)

    sys.setprofile(watch)
    try:
        result = yield
        if sys.getprofile() is watch:
            pytest.skip("does not reach sparsa")
        return result
    finally:
        sys.setprofile(None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    outcome = report.outcome
    if report.failed:
        outcome, test, shown = "unlisted", _test_of(item), _shown(item, call.excinfo)
        report.sections.append(("as the table reads it", f"{test}: {shown}"))
        for verdict in TABLE["verdict"]:
            if test in verdict["cases"] and re.search(verdict["shows"], shown):
                explained[verdict["reason"], test] += 1
                outcome = verdict["kind"]
                report.outcome, report.wasxfail = "skipped", verdict["reason"]
                break
    if call.when == "call" or outcome != "passed":
        outcomes[item.nodeid.partition("::")[0]][outcome] += 1
    return report


def pytest_sessionfinish(session):
    if session.config.option.keyword or not outcomes:
        return
    for verdict in TABLE["verdict"]:
        for test, listed in verdict["cases"].items():
            if (found := explained[verdict["reason"], test]) != listed:
                miscounted.append(f"{test}: {found} cases fail, not {listed}: {verdict['reason']}")
    if miscounted and not session.exitstatus:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter):
    def row(name, *cells):
        terminalreporter.line(f"{name:24}" + "".join(f"{cell:>10}" for cell in cells))

    terminalreporter.section("outside judges")
    row("suite", "passed", "skipped", "failed:", *KINDS)
    for name, n in [*outcomes.items(), ("all", sum(outcomes.values(), collections.Counter()))]:
        failures = [n[kind] for kind in KINDS]
        row(name, n["passed"], n["skipped"], sum(failures), *failures)
    for line in miscounted:
        terminalreporter.line(f"{PATH.name} is out of date: {line}", red=True)


def _test_of(item):
    return item.nodeid.partition("[")[0]


def _without_formats(x):
    """A key that parameters share if they differ only in storage formats."""
    if isinstance(x, list | tuple):
        return tuple(map(_without_formats, x))
    if isinstance(x, dict):
        return _without_formats([pair for pair in x.items() if pair[0] != "compressed_axes"])
    if isinstance(x, str):
        return "a format" if x in FORMATS else x
    if isinstance(x, spellings.StandIn):
        return "a format"
    if hasattr(x, "__code__") and "asformat" in x.__code__.co_names:
        return "a format"
    return id(x)


def _unworded(raises, *args, match=None, **kwargs):
    return raises(*args, **kwargs)


def _shown(item, excinfo):
    """The error, the line of the suite that met it, and the case."""
    lines = [entry for entry in excinfo.traceback if str(entry.path) == item.module.__file__]
    line = linecache.getline(item.module.__file__, lines[-1].lineno + 1) if lines else ""
    return " ".join(f"{excinfo.typename}: {excinfo.value} AT {line} IN {item.name}".split())
