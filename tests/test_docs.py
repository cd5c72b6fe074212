import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples_in(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples_in(page)], ids=lambda p: p.name
)
def test_a_pages_examples_run_in_order(page, tmp_path):
    (tmp_path / "books").mkdir()
    for book in PAGES[:4]:
        shutil.copy(book, tmp_path / "books" / f"{book.stem}.txt")
    (tmp_path / "example.py").write_text("\n".join(examples_in(page)))
    ran = subprocess.run(
        [sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr


def test_every_link_leads_to_a_file():
    links = [
        (page, target)
        for page in [*PAGES, ROOT / "benchmarks" / "README.md"]
        for target in re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text())
    ]
    assert [
        (page.name, target) for page, target in links if not (page.parent / target).exists()
    ] == []


def anchors_in(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_to_a_section_leads_to_a_heading():
    links = [
        (page, target or page.name, anchor)
        for page in PAGES
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#([^)]+)\)", page.read_text())
    ]
    assert links
    assert [
        (page.name, target, anchor)
        for page, target, anchor in links
        if anchor not in anchors_in(page.parent / target)
    ] == []


def test_the_readme_lists_every_page():
    assert [
        page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()
    ] == []
