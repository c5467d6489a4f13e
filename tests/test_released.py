"""Programs that were written for a release still run."""

import io
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.test_docs import python_of

ROOT = Path(__file__).parents[1]
RELEASES = ["20ac3a1"]


@pytest.mark.parametrize("commit", RELEASES)
def test_the_docs_and_examples_of_a_release_run_unchanged(commit, tmp_path):
    command = ["git", "archive", commit, "README.md", "docs", "examples"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this copy lacks the project's history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path, filter="data")
    pages = [page for page in sorted(tmp_path.rglob("*.md")) if python_of(page)]
    assert len(pages) >= 8
    for page in pages:
        page.with_suffix(".py").write_text(python_of(page), "utf-8")
    programs = [page.with_suffix(".py") for page in pages]
    programs += [tmp_path / "examples" / n for n in ("graph_structure.py", "rewrite_division.py")]
    script = (
        f"import runpy, sys; sys.path.insert(0, {str(ROOT)!r})\n"
        "sys.argv[1:] = ['examples/classifier.onnxtxt']\n"
        f"for path in {list(map(str, programs))}: runpy.run_path(path, run_name='__main__')"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
