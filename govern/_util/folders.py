"""Where a folder stands."""

import os
from pathlib import Path


def repository(cwd: str | None) -> str | None:
    """The nearest folder upward that has a `.git`. A home folder under git is no project."""
    if not cwd:
        return None
    for folder in Path(cwd), *Path(cwd).parents:
        if folder in (Path.home(), folder.parent):
            break
        # A worktree's `.git` is a file. An empty folder of that name is what Codex's sandbox leaves behind.
        if os.path.isfile(git := folder / ".git") or os.path.lexists(git / "HEAD"):  # noqa: PTH113
            return str(folder)
    return None
