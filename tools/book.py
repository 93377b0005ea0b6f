"""Execute the lessons and render them as static HTML: python tools/book.py OUT [LESSON...]."""

import re
import shutil
import sys
import tempfile
import time
from html import unescape
from pathlib import Path

import nbformat
from latex2mathml.converter import convert
from nbclient import NotebookClient
from nbconvert import HTMLExporter

from minimtvc.course.lessons import copy_lessons
from minimtvc.course.notebook import FAILS

EXPORTER = HTMLExporter(exclude_input_prompt=True, exclude_output_prompt=True)
STYLE = """<style>
main { max-width: 72em; margin: auto }
.jp-RenderedMarkdown { font-size: 16px !important }
.jp-RenderedMarkdown :is(p, li, details) { max-width: 50em }
.jp-RenderedMarkdown table { margin-left: 0 !important; font-size: 14px !important }
.jp-RenderedMarkdown :is(td, th) { text-align: left !important }
.jp-RenderedMarkdown td code { overflow-wrap: anywhere }
.jp-RenderedMarkdown pre { margin: 1em 2em !important }
/* These are cells of a table, which do not scroll. */
.jp-InputArea-editor, .jp-RenderedMarkdown, .jp-OutputArea-output {
  display: block !important; box-sizing: border-box; overflow-x: auto !important
}
.jp-InputArea-editor pre { overflow: visible }
math { font-size: 1.1em }
summary { cursor: pointer; color: #0969da }
</style>"""


def execute(notebook):
    """Run a lesson in an empty folder. Returns the claims that did not hold."""
    with tempfile.TemporaryDirectory() as folder:
        where = {"metadata": {"path": folder}}
        NotebookClient(notebook, timeout=600, resources=where).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    printed = "".join(output.get("text", "") for output in outputs)
    return [line for line in printed.splitlines() if line.startswith(FAILS)]


def with_mathml(html):
    """MathML needs no script, so the book reads offline."""

    def mathml(match):
        if match["code"]:
            return match[0]
        return convert(unescape(match["latex"]), display="block" if match["two"] else "inline")

    def cell(match):
        pattern = r"<(?P<code>pre|code)\b.*?</(?P=code)>|\$(?P<two>\$?)(?P<latex>.+?)\$(?P=two)"
        return re.sub(pattern, mathml, match[0], flags=re.DOTALL)

    return re.sub(
        r'data-mime-type="text/markdown">.*?</div>\s*</div>\s*</div>', cell, html, flags=re.DOTALL
    )


def render(notebook, source, out):
    """Write the page that stands for the file `source`, which is relative to the course."""
    title = notebook.cells[0].source.partition("\n")[0].lstrip("# ")
    for cell in notebook.cells:
        if cell.metadata.get("cellView") == "form":  # a folded cell shows only its verdicts
            cell.metadata["transient"] = {"remove_source": True}
    html, _ = EXPORTER.from_notebook_node(notebook, resources={"metadata": {"name": title}})
    html = re.sub(r"<script.*?</script>", "", html, flags=re.DOTALL)
    html = re.sub(r'href="([\w./-]+)\.(ipynb|md)(#[^"]*)?"', r'href="\1.html\3"', html)
    html = re.sub(r'README\.html(["#])', r"index.html\1", html).replace(
        "</head>", f"{STYLE}</head>"
    )
    page = out / source.with_name(f"{source.stem.replace('README', 'index')}.html")
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(with_mathml(html), encoding="utf-8")


def build(out, wanted=()):
    """Write the pages. Returns the claims that did not hold, by lesson."""
    failed = {}
    with tempfile.TemporaryDirectory() as folder:
        copy_lessons(folder)
        shutil.copytree(
            folder, out, ignore=shutil.ignore_patterns("*.md", "*.ipynb"), dirs_exist_ok=True
        )
        for guide in Path(folder).rglob("*.md"):
            cell = nbformat.v4.new_markdown_cell(guide.read_text(encoding="utf-8"))
            render(nbformat.v4.new_notebook(cells=[cell]), guide.relative_to(folder), out)
        for lesson in sorted(Path(folder).glob("*.ipynb")):
            if wanted and not lesson.name.startswith(tuple(wanted)):
                continue
            started, notebook = time.monotonic(), nbformat.read(lesson, as_version=4)
            if "capstone" in lesson.name:
                pass  # it needs real data, so its page shows no outputs
            elif claims := execute(notebook):
                failed[lesson.name] = claims
            print(f"{lesson.name}: {time.monotonic() - started:.0f} s", flush=True)
            render(notebook, Path(lesson.name), out)
    return failed


if __name__ == "__main__":
    failed = build(Path(sys.argv[1]), sys.argv[2:])
    sys.exit("\n".join(f"{name}: {line}" for name in failed for line in failed[name]) or 0)
