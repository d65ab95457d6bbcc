"""Every example in the README, the docs and examples/ runs."""

import os
import re
import subprocess
import sys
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
        exec(compile(code, str(page), "exec"), namespace)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/[!_]*.py")), ids=lambda s: s.name)
def test_example(script, tmp_path):
    done = subprocess.run(
        [sys.executable, script, "--quick"],
        cwd=tmp_path,
        env={**os.environ, "MPLBACKEND": "Agg", "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and done.stdout, done.stderr


def test_the_experiment_falls_back_to_digits(tmp_path, monkeypatch, capsys):
    from examples import _data

    monkeypatch.setattr(_data, "DEBIAN_FOLDER", tmp_path / "absent")
    assert _data.load()[1].shape == (1347, 64)
    assert "Fashion-MNIST was not found" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="holds neither"):
        _data.load(tmp_path)
