"""Write a file whole or not at all."""

import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path


def replacing(path: str | os.PathLike[str]) -> AbstractContextManager[Path]:
    """Give a path to write to, which takes the place of `path` if the block ends well.

    The new file has the owner and mode of the old. A pipe or a device is written to, not replaced.
    """
    path = Path(path)
    return _copied_into(path) if is_stream(path) else _renamed_to(path)


def is_stream(path: Path) -> bool:
    """Whether the path is a pipe or a device."""
    return path.exists() and not path.is_file() and not path.is_dir()


@contextmanager
def _copied_into(stream: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "draft")
        yield draft
        with draft.open("rb") as written, stream.open("wb") as target:
            shutil.copyfileobj(written, target)


@contextmanager
def _renamed_to(path: Path) -> Iterator[Path]:
    target = path.resolve()
    old = target.stat() if target.exists() else None
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        # Nobody else may open the draft until it has the old file's permissions.
        draft.touch(0o666 if old is None else 0o600, exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        if old is not None:
            _inherit(draft, old)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _inherit(draft: Path, old: os.stat_result) -> None:
    """Only root may give a file away, but anyone may give it to a group that they are in."""
    if hasattr(os, "chown"):
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.chown(draft, owner, group)
    mode = stat.S_IMODE(old.st_mode)
    if draft.stat().st_gid != old.st_gid:
        # The old group's rights must not pass to ours, which gets those of everyone else.
        mode = (mode & ~stat.S_IRWXG) | (mode & stat.S_IRWXO) << 3
    draft.chmod(mode)
