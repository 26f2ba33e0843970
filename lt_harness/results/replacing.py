"""Writes a file so that a full disk or a kill leaves its old text or its new, never a part."""

import os
import shutil
from pathlib import Path


def replace_text(file: Path, text: str) -> None:
    """A symbolic link stays a link, and a file keeps its permissions. An OSError names `file`."""
    if file.exists() and not file.is_file():  # such as /dev/stdout, which must not be replaced
        file.write_text(text, encoding="utf-8")
        return
    target = file.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        draft.write_text(text, encoding="utf-8")
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(file)) from None
    finally:
        draft.unlink(missing_ok=True)
