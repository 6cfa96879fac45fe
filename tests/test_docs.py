"""The examples, links and API reference of the documentation, and the demo."""

import doctest
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BANNER = "%%MatrixMarket matrix coordinate real general\n"
FENCE = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
}


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if ">>>" in text])
def test_examples_print_what_they_show(page):
    # A blank line in place of each fence ends the expected output and keeps the line numbers.
    text = re.sub(r"(?m)^```.*$", "", PAGES[page])
    examples = doctest.DocTestParser().get_doctest(text, {}, page, page, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(examples)
    assert attempted
    assert not failed


@pytest.mark.parametrize("page", PAGES)
def test_no_python_example_escapes_being_run(page):
    for language, code in FENCE.findall(PAGES[page]):
        assert language in ("sh", "text") or code.startswith(">>> "), code


@pytest.mark.parametrize("page", PAGES)
def test_links_and_commands_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", PAGES[page]):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in titles], target
    commands = "\n".join(code for language, code in FENCE.findall(PAGES[page]) if language == "sh")
    commands += "\n" + "\n".join(re.findall(r"`(.+?)`", PAGES[page]))
    for target in re.findall(r"(?m)^make ([\w-]+)", commands):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text(encoding="utf-8")
    for script in re.findall(r"(?m)^python (\S+\.py)", commands):
        assert (ROOT / script).exists()


def test_the_api_reference_is_current():
    current = runpy.run_path(str(ROOT / "docs" / "api.py"))["reference"]()
    assert current.splitlines() == PAGES["docs/api.md"].splitlines(), "run: make docs"


def demo(path):
    command = [sys.executable, ROOT / "examples" / "demo.py", path]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_demo_on_a_graph_with_a_dead_end_and_a_stored_zero(tmp_path):
    (tmp_path / "graph.mtx").write_text(BANNER + "3 3 4\n1 2 -5\n1 3 1\n2 3 2\n3 1 0\n")
    result = demo(tmp_path / "graph.mtx")
    assert result.returncode == 0, result.stderr
    assert "3 nodes, 3 links" in result.stdout
    assert "from 0: 2 (5.21e-01), 1 (2.82e-01), 0 (1.98e-01)" in result.stdout
    assert "two links: 1\n" in result.stdout


@pytest.mark.parametrize(
    ("content", "complaint"), [(None, "cannot read"), (BANNER + "2 3 1\n1 1 1\n", "square")]
)
def test_demo_explains_a_bad_file_in_one_line(tmp_path, content, complaint):
    if content:
        (tmp_path / "graph.mtx").write_text(content)
    result = demo(tmp_path / "graph.mtx")
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert complaint in line
    assert "graph.mtx" in line
