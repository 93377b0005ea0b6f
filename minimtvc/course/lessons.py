"""Copying the course out for a student, with all that its links lead to."""

import json
import logging
import re
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from minimtvc.data.tables import FilePath
from minimtvc.errors import ToolError, a_few

PACKAGE = Path(__file__).parents[1]
# A wheel carries the lessons and the docs inside the package. A clone has them beside it.
PROJECT = PACKAGE / "project" if (PACKAGE / "project").is_dir() else PACKAGE.parent
LESSONS = PROJECT / "lessons"
# JupyterLab serves nothing above the student's folder, so the rest of the project goes inside it.
REFERENCE = "reference"
PAGES = ("README.md", "CHANGELOG.md", "LICENSE", "data/README.md", "docs/*", "examples/**/*")
SETTINGS = {
    "@jupyterlab/docmanager-extension:plugin": {"defaultViewers": {"markdown": "Markdown Preview"}}
}


def copy_lessons(folder: FilePath) -> list[Path]:
    """Copy the notebooks and their guides, never over a student's work. Returns the new files."""
    folder = Path(folder)
    copy_reference(folder)
    files = sorted([*LESSONS.glob("*.ipynb"), *LESSONS.glob("*.md")])
    if kept := [file.name for file in files if (folder / file.name).exists()]:
        logging.getLogger(__name__).warning("Left as they are: %s.", a_few(kept))
    new = [file for file in files if file.name not in kept]
    for file in new:
        (folder / file.name).write_text(relinked(with_anchors(file)), encoding="utf-8")
    shutil.copytree(LESSONS / "figures", folder / "figures", dirs_exist_ok=True)
    return [folder / file.name for file in new]


def relinked(text: str) -> str:
    """A lesson's text, with its links to the project leading into the reference copy."""
    return text.replace("](../", f"]({REFERENCE}/")


def with_anchors(file: Path) -> str:
    """Its text, with links to sections as Jupyter spells them: `#My-title` for `#my-title`."""

    def respelled(link: re.Match[str]) -> str:
        page = file.parent / (link["page"] or file.name)
        for title in re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8")):
            anchor = title.replace("`", "").replace(" ", "-")
            if re.sub(r"[^\w-]", "", anchor).lower() == link["section"]:
                return f"]({link['page']}#{anchor})"
        return link[0]

    pattern = r"\]\((?P<page>(?:[\w./-]+\.md)?)#(?P<section>[\w-]+)\)"
    return re.sub(pattern, respelled, file.read_text("utf-8"))


def copy_reference(folder: Path) -> None:
    """The docs, the examples and the source, to read. A file that is there already stays."""
    sources = {
        file: file.relative_to(PROJECT) for pattern in PAGES for file in PROJECT.glob(pattern)
    }
    sources |= {
        file: file.relative_to(PACKAGE.parent)
        for file in PACKAGE.rglob("*.py")
        if not file.is_relative_to(PACKAGE / "project")
    }
    for file, name in sources.items():
        copy = folder / REFERENCE / name
        if file.is_file() and "__pycache__" not in name.parts and not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
            if file.suffix == ".md":  # the lessons are now one level above the project's pages
                text = re.sub(r"\]\(((?:\.\./)*)lessons/", r"](\1../", with_anchors(file))
                copy.write_text(text, encoding="utf-8")


def lab_command(folder: Path) -> list[str]:
    """Starts JupyterLab on the syllabus, with Markdown pages shown rendered."""
    if not find_spec("jupyterlab"):
        raise ToolError('Opening the lessons needs JupyterLab: pip install -e ".[lessons]"')
    settings = folder.resolve() / ".jupyter"
    settings.mkdir(exist_ok=True)
    (settings / "overrides.json").write_text(json.dumps(SETTINGS), encoding="utf-8")
    options = [f"--LabApp.app_settings_dir={settings}", "--LabApp.default_url=/lab/tree/README.md"]
    return [sys.executable, "-m", "jupyterlab", str(folder.resolve()), *options]
