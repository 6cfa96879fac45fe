"""MkDocs hooks that bring files from outside docs/ into the site.

The pages link to the README, the changelog and the examples by their paths in the repository, so
that the links work there too. MkDocs sees only docs/, so each such file becomes a page of its own.
"""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[1]
LINK_TARGET = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add a page for each file that the manual may link to."""
    examples = sorted(ROOT.glob("examples/*.py"))
    for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "LICENSE", *examples]:
        name, text = path.relative_to(ROOT).as_posix(), path.read_text(encoding="utf-8")
        if path.suffix != ".md":
            language = "python" if path.suffix == ".py" else "text"
            name, text = f"{name}.md", f"# {name}\n\n```{language}\n{text}```\n"
        files.append(
            File.generated(config, name, content=text, inclusion=InclusionLevel.NOT_IN_NAV)
        )
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    """Point the links that enter or leave docs/ at the pages that `on_files` added."""
    if "/" in page.file.src_uri:  # from a subfolder, `../` stays within docs/
        return markdown

    def in_site(link: re.Match[str]) -> str:
        target = link[0].removeprefix("docs/").removeprefix("../")
        return f"{target}.md" if files.get_file_from_path(f"{target}.md") else target

    return LINK_TARGET.sub(in_site, markdown)
