import shutil
import sys
from pathlib import Path

import onnx
import pytest
from attrs import frozen

from frontend.cli import main
from tests.support import from_text

ROOT = Path(__file__).parents[3]


@frozen
class Finished:
    status: int
    out: str
    err: str

    def refuses(self, *phrases):
        """A message of our own, which has all the phrases."""
        assert self.status == 1
        assert "error: " in self.err
        assert "not expected" not in self.err
        assert [phrase for phrase in phrases if phrase not in self.err] == [], self.err


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder that holds classifier.onnxtxt."""
    shutil.copy(ROOT / "examples" / "classifier.onnxtxt", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def call(*arguments):
        with pytest.raises(SystemExit) as exit:
            main(list(map(str, arguments)))
        return Finished(exit.value.code, *capsys.readouterr())

    yield call
    for module in tmp_path.glob("*.py"):
        sys.modules.pop(module.stem, None)


@pytest.fixture
def saved(tmp_path):
    """Saves a proto, or a graph in ONNX's text syntax, and gives the path."""

    def save(model, **domains):
        onnx.save(from_text(model, **domains) if isinstance(model, str) else model, path)
        return path

    path = tmp_path / "model.onnx"
    return save
