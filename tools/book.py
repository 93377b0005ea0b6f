"""Execute the lessons and render them as static HTML: python tools/book.py OUT [LESSON...]."""

import re
import sys
import tempfile
import time
from html import escape
from pathlib import Path

import nbformat
from latex2mathml.converter import convert
from nbclient import NotebookClient
from nbconvert import HTMLExporter

from minimtvc.course.lessons import LESSONS
from minimtvc.course.notebook import FAILS
from minimtvc.course.stepper.widget import WIDGET_VIEW

STYLE = """<style>
main { max-width: 72em; margin: auto }
nav { font: 15px sans-serif; padding: .8em 1.2em; display: flex; gap: 2em }
nav a { color: #0969da }
.jp-RenderedMarkdown { font-size: 16px !important }
.jp-RenderedMarkdown :is(p, li, details) { max-width: 50em }
.jp-RenderedMarkdown table { margin-left: 0 !important; font-size: 14px !important }
.jp-RenderedMarkdown :is(td, th) { text-align: left !important }
.jp-RenderedMarkdown td code { overflow-wrap: anywhere }
.jp-RenderedMarkdown pre { margin: 1em 2em !important }
math { font-size: 1.1em }
summary { cursor: pointer; color: #0969da }
</style>"""


def execute(notebook):
    """Run a lesson in an empty folder. Returns the claims that did not hold."""
    with tempfile.TemporaryDirectory() as folder:
        where = {"metadata": {"path": folder}}
        NotebookClient(notebook, timeout=600, store_widget_state=False, resources=where).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    printed = "".join(output.get("text", "") for output in outputs)
    return [line for line in printed.splitlines() if line.startswith(FAILS)]


def with_mathml(html):
    """MathML needs no script, so the book reads offline."""

    def mathml(match):
        latex = (
            (match[1] or match[2]).replace("&amp;", "&").replace("&lt;", "<").replace("&gt;", ">")
        )
        return convert(latex, display="block" if match[1] else "inline")

    def cell(match):
        return re.sub(r"\$\$(.+?)\$\$|\$(.+?)\$", mathml, match[0], flags=re.DOTALL)

    return re.sub(r'data-mime-type="text/markdown">.*?</div>', cell, html, flags=re.DOTALL)


def render(notebook, links):
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            output.get("data", {}).pop(WIDGET_VIEW, None)
    title = notebook.cells[0].source.partition("\n")[0].lstrip("# ")
    exporter = HTMLExporter(exclude_input_prompt=True, exclude_output_prompt=True)
    html, _ = exporter.from_notebook_node(notebook, resources={"metadata": {"name": title}})
    html = re.sub(r"<script.*?</script>", "", html, flags=re.DOTALL)
    html = re.sub(r'href="([\w-]+)\.(ipynb|md)"', r'href="\1.html"', html)
    html = html.replace("README.html", "index.html")
    anchors = "".join(f'<a href="{page}.html">{escape(name)}</a>' for name, page in links.items())
    html = html.replace("<main>", f"<main><nav>{anchors}</nav>").replace(
        "</head>", f"{STYLE}</head>"
    )
    return with_mathml(html)


def build(out, wanted=()):
    """Write the pages. Returns the claims that did not hold, by lesson."""
    out.mkdir(parents=True, exist_ok=True)
    home, lessons, failed = {"Syllabus": "index"}, sorted(LESSONS.glob("*.ipynb")), {}
    for guide in LESSONS.glob("*.md"):
        cell = nbformat.v4.new_markdown_cell(guide.read_text(encoding="utf-8"))
        page = out / f"{guide.stem.replace('README', 'index')}.html"
        page.write_text(render(nbformat.v4.new_notebook(cells=[cell]), home), encoding="utf-8")
    for k, lesson in enumerate(lessons):
        if wanted and not lesson.name.startswith(tuple(wanted)):
            continue
        started, notebook = time.monotonic(), nbformat.read(lesson, as_version=4)
        if "capstone" in lesson.name:
            pass  # it needs real data, so its page shows no outputs
        elif claims := execute(notebook):
            failed[lesson.name] = claims
        print(f"{lesson.name}: {time.monotonic() - started:.0f} s", flush=True)
        neighbours = {"Previous lesson": k - 1, "Next lesson": k + 1}
        links = {name: lessons[n].stem for name, n in neighbours.items() if 0 <= n < len(lessons)}
        (out / f"{lesson.stem}.html").write_text(render(notebook, home | links), encoding="utf-8")
    return failed


if __name__ == "__main__":
    failed = build(Path(sys.argv[1]), sys.argv[2:])
    sys.exit("\n".join(f"{name}: {line}" for name in failed for line in failed[name]) or 0)
