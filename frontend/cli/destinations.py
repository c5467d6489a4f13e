"""Where a command may write. None may destroy a file that it reads."""

from __future__ import annotations

import os
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import TypeAlias

from frontend.cli.terminal import UsageError
from ir.core.files import require_folder

FilesRead: TypeAlias = Iterable[tuple[Path, str]]
"""Each file with what it is to the command, as in "is the input model"."""


def check_destination(path: Path, *files_read: FilesRead) -> None:
    """Refuse, before any work, a file that cannot be written or that is read under any name."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder; name the file to write")
    require_folder(path)
    if not path.is_file():
        return
    for file, role in chain(*files_read):
        if os.path.exists(file) and path.samefile(file):
            raise UsageError(f"{path} {role}; write to another file")
