"""Each page's examples run in order, in a folder of their own."""

import re
import shlex
from pathlib import Path

import pytest
from matplotlib import pyplot

from diffstate.cli.main import main

BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)
DOCS = Path(__file__).parents[1] / "docs"
PAGES = {page.name: blocks for page in sorted(DOCS.glob("*.md")) if (blocks := BLOCK.findall(page.read_text("utf-8")))}


@pytest.mark.parametrize("page", PAGES)
def test_examples_run(page, tmp_path, monkeypatch):
    if any("import scanpy" in code for _, code in PAGES[page]):
        pytest.importorskip("scanpy")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in PAGES[page]:
        if language == "python":
            exec(compile(code, page, "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            program, *arguments = shlex.split(line)
            assert program == "diffstate"
            assert main(arguments) == 0
    pyplot.close("all")
