"""The code in the docs runs, and their links lead somewhere."""

import re
import shutil
import sys
from pathlib import Path
from types import ModuleType

import pytest

import ir
from docs import generate

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs" / "backends.md"


def python_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))


def extras_of(page):
    return re.findall(r"^import (jax|torch)$", python_of(page), re.M)


def with_marks(page):
    return pytest.param(
        page, id=page.name, marks=[getattr(pytest.mark, x) for x in extras_of(page)]
    )


@pytest.mark.parametrize("page", list(map(with_marks, filter(python_of, PAGES))))
def test_the_python_in_a_page_runs(page, tmp_path, monkeypatch):
    for extra in extras_of(page):
        pytest.importorskip(extra)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    module = ModuleType("page")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(compile(python_of(page), str(page), "exec"), vars(module))


def test_the_tutorials_backend_is_short_public_and_the_core_alone():
    source = re.findall(r"^```python\n(.*?)^```", TUTORIAL.read_text("utf-8"), re.M | re.S)[0]
    assert len(source.splitlines()) <= 100
    assert re.findall(r"^(?:from|import) (\S+)", source, re.M) == ["numpy", "ir"]
    assert set(re.findall(r"\bir\.(\w+)", source)) <= set(ir.__all__)
    exec(source, names := {})
    assert names["kernels"].keys() == ir.ops.CORE


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", generate.PAGES)
def test_a_generated_page_is_current(name):
    found = (ROOT / "docs" / name).read_text("utf-8")
    assert found == generate.text_of(name), "run `python docs/generate.py`"


def test_the_primitives_stay_few_and_every_composite_decomposes():
    groups = generate.ops_by_group()
    assert 50 <= len(groups[generate.NUMERIC]) <= 70
    undecomposed = [
        op for op in groups[generate.COMPOSITES] if op.decompose is ir.Composite.decompose
    ]
    assert undecomposed == []
