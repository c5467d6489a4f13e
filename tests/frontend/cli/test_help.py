import subprocess
import sys
from pathlib import Path

import pytest

import frontend
from frontend.cli import COMMANDS


def test_help_lists_the_commands_without_loading_onnx():
    command = [sys.executable, "-X", "importtime", "-m", "frontend.cli", "--help"]
    done = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, check=True)
    assert all(name.encode() in done.stdout for name in COMMANDS)
    imported = {line.rpartition(b"|")[2].strip() for line in done.stderr.splitlines()}
    assert imported & {b"typer", b"numpy", b"onnx"} == {b"typer"}


def test_the_package_still_shows_its_names():
    assert "convert" in dir(frontend)
    assert not hasattr(frontend, "absent")


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help(cli, name):
    done = cli(name, "--help")
    assert done.status == 0
    assert COMMANDS[name].split()[0] in done.out


def test_version_and_an_unknown_command(cli):
    assert cli("--version").out.startswith("onnx-frontend 0.")
    assert cli("rnu").status == 2
