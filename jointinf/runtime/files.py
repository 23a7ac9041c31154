"""Write a file in one step, so that a reader or a crash never meets half of it."""

import os
from pathlib import Path
from uuid import uuid4

from jointinf.deadline import holding_ctrl_c


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder. Give the name of a file.")
    draft = target.with_name(f".jointinf-{uuid4().hex}")
    with holding_ctrl_c():
        try:
            with draft.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
