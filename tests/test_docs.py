"""Every example in the docs runs.

The blocks of a page run in order, in one empty folder. A block whose first line is a comment that names a
file is saved as that file. A `text` block after an example is what that example prints.
"""

import re
import subprocess
import sys
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import pytest

from govern import Governor

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$(?:\s*^```text\n(.*?)^```$)?", re.M | re.S)
FILE_NAME = re.compile(r"# ([\w.]+\.\w+)\n")
BORDER = "<the next block>"
# These build or test the checkout itself; `.ci/run` and `test_recorded.py` run them.
FOR_THE_CHECKOUT = ("uv ", "pip ")


def name(page):
    return page.relative_to(ROOT).as_posix()


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def steady(text):
    """Without what changes from one run to the next."""
    text = re.sub(r"_[a-z]{6,}\]", "_…]", text)
    return re.sub(r"\d{4}-\d\d-\d\dT[\d:.]+Z|g-[0-9a-f]{20}", "…", text).split()


def examples(page):
    """Each block as its kind, its code and what it prints. Saving a file is a kind, too."""
    for language, code, shown in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "yaml" or FILE_NAME.match(code):
            yield "policy" if language == "yaml" else "file", code, shown
        elif language == "python" or (language == "sh" and not code.startswith(FOR_THE_CHECKOUT)):
            yield language, code, shown


def save(kind, code):
    named = FILE_NAME.match(code)
    (file := Path(named[1] if named else "example.yaml")).write_text(code, encoding="utf-8")
    if kind == "policy" and not file.name.endswith(".test.yaml"):
        Governor(file, ":memory:")


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_examples_run(page, tmp_path, installed, monkeypatch):
    def output(*command):
        done = subprocess.run(command, env=installed, capture_output=True, text=True, check=False)
        assert done.returncode == 0, command[-1] + done.stderr
        return done.stdout

    monkeypatch.chdir(tmp_path)
    program = []
    for kind, group in groupby(examples(page), itemgetter(0)):
        _, codes, texts = zip(*group, strict=True)
        if kind == "python":  # Each goes on from those before it, and neighbours share a process.
            program += codes
            whole = output(sys.executable, "-c", f"print({BORDER!r})\n".join(program))
            printed = whole.split(BORDER)[-len(codes) :]
        elif kind == "sh":
            printed = [output("bash", "-euo", "pipefail", "-c", code) for code in codes]
        else:
            for code in codes:
                save(kind, code)
            continue
        for code, new, shown in zip(codes, printed, texts, strict=True):
            assert not shown or steady(new) == steady(shown), code


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    readme, *pages = PAGES
    table = prose(readme).partition("\n## Docs\n")[2]
    assert [name(page) for page in pages if f"]({name(page)})" not in table] == []
