"""Each command of docs/preparing-models.md prints what the page shows. ``...`` is any text."""

import re
import shlex
import shutil
from pathlib import Path

ROOT = Path(__file__).parents[3]
PAGE = (ROOT / "docs" / "preparing-models.md").read_text("utf-8")


def as_pattern(shown):
    lines = (
        r"(?:.*\n)*" if line == "..." else re.escape(line).replace(r"\.\.\.", ".*") + r"\n"
        for line in shown.splitlines()
    )
    return "".join(lines)


def test_every_command_of_the_page(cli):
    shutil.copytree(ROOT / "examples", "examples")
    session = "".join(re.findall(r"^```console\n(.*?)^```", PAGE, re.M | re.S))
    steps = [step.split("\n", 1) for step in re.split(r"^\$ ", session, flags=re.M)[1:]]
    assert len(steps) == PAGE.count("\n$ ") > 0
    for command, shown in steps:
        match shlex.split(command):
            case ["python", "-c", program]:
                exec(program, {})
            case [name, *arguments]:
                assert name == "onnx-frontend"
                done = cli(*arguments)
                printed = done.out + done.err
                assert re.fullmatch(as_pattern(shown), printed), f"$ {command}\n{printed}"
                assert done.status == bool(re.search(r"^(error|different):", shown, re.M))
