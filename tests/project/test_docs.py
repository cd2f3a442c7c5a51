"""The manual's examples run. `make docs` checks its links."""

import os
import re
import shlex
import sys

import pytest
from support import BIN, ROOT, run

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")])
BLOCK = re.compile(r'^```(python|console)(?: title="(.*?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)


def follow(page, folder):
    """Save the blocks that have a title, and run the commands. The other Python is one script."""
    paths = {"PATH": f"{BIN}:{os.environ['PATH']}", "OMP_NUM_THREADS": "1"}
    options, script, printed = {"cwd": folder, "env": os.environ | paths}, [], ""
    for language, title, text in BLOCK.findall(page.read_text()):
        if title:
            (folder / title).write_text(text)
        elif language == "python":
            script.append(text)
        else:
            for command in re.findall(r"^\$ (.*)", text, re.MULTILINE):
                printed += run(shlex.split(command), **options).stdout
    (folder / "page.py").write_text("\n".join(script))
    assert "AmsrecordWarning" not in run([sys.executable, "page.py"], **options).stderr
    return printed


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text()) and page.stem != "tutorial"],
    ids=lambda page: page.name,
)
def test_examples(page, tmp_path):
    follow(page, tmp_path)


@pytest.mark.slow
def test_the_tutorials_surrogate_answers_most_rows_and_leaves_the_result_right(tmp_path):
    printed = follow(ROOT / "docs/tutorial.md", tmp_path)
    share, error = re.search(r"answered (\d+)%.* off by ([\d.]+)%", printed).groups()
    assert 60 < int(share) < 100 and float(error) < 1
    assert "960,000" in printed
