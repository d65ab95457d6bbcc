"""The links in the README and the docs lead somewhere, and their examples' assertions hold."""

import re
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists()
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")
    for code in re.findall(r"^```python\n(.*?)^```", text, re.M | re.S):
        assert re.search(r"^\s*assert ", code, re.M), f"This example checks nothing:\n{code}"
        exec(compile(code, str(page), "exec"), namespace)
