"""The benchmarks keep up with the library. No time is judged."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_each_public_name_has_a_call_and_a_missing_one_is_named(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.sweep.calls import CALLS
    from benchmarks.sweep.coverage import uncovered

    assert uncovered(CALLS) == []
    assert uncovered(code for code in CALLS if "kron" not in code) == ["sparsa.kron"]


def test_a_race_checks_and_reports_its_cases():
    options = "--ops spmv --inputs tiny --libraries sparsa,scipy --summary"
    command = [sys.executable, "-m", "benchmarks", *options.split()]
    report = subprocess.check_output(command, cwd=ROOT, text=True)
    assert "scipy 1." in report
    assert "(tiny float" in report
