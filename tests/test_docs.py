"""The examples, commands, links and API reference of the documentation."""

import contextlib
import doctest
import os
import pkgutil
import re
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from processes import PATIENCE

import sparsa

ROOT = Path(__file__).parents[1]
FENCE = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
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
        assert "doctest:" not in code, code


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


def in_the_reference():
    """What the `:::` lines of the reference name, which are the objects that the site shows."""
    for path in re.findall(r"(?m)^::: (\S+)$", "\n".join(PAGES.values())):
        if path == "sparsa.torch":  # the one module that is shown whole
            yield from (getattr(sparsa.torch, name) for name in sparsa.torch.__all__)
        else:
            yield pkgutil.resolve_name(path)


def test_the_reference_shows_every_public_name_once_and_nothing_else():
    shown = list(in_the_reference())
    public = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (sparsa, sparsa.nn, sparsa.torch, sparsa.dask)
        for name in module.__all__
    }
    missing = [name for name, member in public.items() if member not in shown]
    assert not missing, "add a line `::: NAME` for each to the page of its topic in docs/api/"
    assert not [member for member in shown if member not in public.values()]
    assert len(shown) == len(public)


def test_every_page_is_in_the_navigation():
    listed = re.findall(r"[\w/-]+\.md$", (ROOT / "mkdocs.yml").read_text("utf-8"), re.MULTILINE)
    assert set(listed) == {page.removeprefix("docs/") for page in PAGES}


def test_every_example_is_listed():
    for path in ROOT.glob("examples/*.py"):
        assert f"(../examples/{path.name})" in PAGES["docs/examples.md"]


def test_the_script_draws_the_pictures_of_the_tutorial(tmp_path):
    command = [sys.executable, ROOT / "docs" / "draw.py", tmp_path]
    subprocess.run(command, check=True, timeout=2 * PATIENCE)
    shown = re.findall(r"\(pictures/(.+?)\)", PAGES["docs/tutorial.md"])
    assert {path.name for path in tmp_path.iterdir()} == set(shown)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """A folder like a clone, with the files that the pages name and this Python for `make demo`."""
    for name in "Makefile", "pyproject.toml", "examples":
        (tmp_path / name).symlink_to(ROOT / name)
    graph = sparsa.random((60, 60), 0.1, rng=0)
    for name in "graph.mtx", "graph.mtx.gz":
        sparsa.save(tmp_path / name, graph)
    sparsa.dask.save(tmp_path / "graph.blocks", sparsa.dask.from_tensor(graph, 20))
    tools = tmp_path / ".venv" / "demo" / "bin"
    tools.mkdir(parents=True)
    (tools.parent / "ready").touch()
    for name, arguments in ("python", ""), ("sparsa", "-m sparsa"), ("dask", "-m dask"):
        (tools / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {arguments} "$@"\n')
        (tools / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tools), prepend=os.pathsep)
    monkeypatch.delenv("MAKEFLAGS", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if "```sh" in text])
def test_commands_succeed(page, clone):
    """`make test-install` covers `pip`, and every target but `make demo` gets only a dry run."""
    script = "".join(code for language, code in FENCE.findall(PAGES[page]) if language == "sh")
    with socket.create_server(("127.0.0.1", 0)) as free:
        here = {"10.0.0.1": "127.0.0.1", "8786": str(free.getsockname()[1]), "/shared/": ""}
    for there, local in (here | {"--nworkers 4": "--nworkers 1"}).items():
        script = script.replace(there, local)
    script = re.sub(r"(?m)^make (?!demo)", "make --dry-run ", script)
    with contextlib.ExitStack() as servers:
        for command in (shlex.split(line, comments=True) for line in script.splitlines()):
            if command[:1] == ["dask"]:
                server = servers.enter_context(subprocess.Popen(command))
                servers.callback(server.send_signal, signal.SIGINT)
            elif command and command[0] != "pip":
                subprocess.run(command, check=True, timeout=2 * PATIENCE)
