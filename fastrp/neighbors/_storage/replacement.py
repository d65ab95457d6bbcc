"""Paths as users pass them, and the replacement of a file in one step."""

import errno
import fcntl
import os
import secrets
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from fastrp._core.messages import quoted

FilePath: TypeAlias = str | bytes | os.PathLike[str]

_ACL = "system.posix_acl_access"  # the extended attribute in which Linux keeps an access list
_UNSUPPORTED = (errno.EINVAL, errno.ENOTSUP)  # how a file system says that it lacks a feature


def as_path(path: FilePath) -> Path:
    """Return the path of a regular file, which need not exist."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"path must be a str or a pathlib.Path, not {quoted(path)}.")
    file = Path(os.fsdecode(path))
    if file.exists() and not file.is_file():
        raise ValueError(f"path must name a regular file, and {str(file)!r} is not one.")
    return file


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a new file, which takes the place of `path` once the whole of it is on the disk.

    Whoever has the old file open or mapped keeps it. A symbolic link is followed.
    """
    target = Path(os.path.realpath(path))
    partial = target.with_name(f"fastrp-{secrets.token_hex(8)}.partial")
    try:
        with _opened(target.parent) as folder:
            # Nobody else may open a replacement before it has the old file's permissions.
            mode = 0o600 if target.exists() else 0o666
            with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                if target.exists():
                    _copy_access(target, file.fileno())
                yield file
                file.flush()
                _sync(file.fileno())
            partial.replace(target)
            with _if_supported():
                _sync(folder)
    except OSError as error:  # it names the partial file, or none
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _if_supported() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # where `fsync` leaves the data in the drive's own cache
        with _if_supported():
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def _copy_access(old: Path, new: int) -> None:
    """Give a private file the old one's owner, group, access list and mode, as far as we may.

    Without the old group or list, the same mode would admit other people, so it is narrowed.
    """
    status = old.stat()
    for owner, group in (-1, status.st_gid), (status.st_uid, -1):
        with suppress(OSError):
            os.fchown(new, owner, group)
    mode, keeps_group = stat.S_IMODE(status.st_mode), os.fstat(new).st_gid == status.st_gid
    if not _copy_access_list(old, new, keeps_group):
        mode &= stat.S_IRWXU
    elif not keeps_group:  # so both classes get only what both had
        shared = mode & mode >> 3 & stat.S_IRWXO
        mode = mode & stat.S_IRWXU | shared << 3 | shared
    with suppress(OSError):
        os.fchmod(new, mode)


def _copy_access_list(old: Path, new: int, keeps_group: bool) -> bool:
    """Say whether both files now have the same list or none. Only Linux lets Python see one."""
    if sys.platform != "linux":
        return True
    try:
        names = os.listxattr(old)
    except OSError as error:
        return error.errno in _UNSUPPORTED
    with suppress(OSError):
        if _ACL in os.listxattr(new):  # which it has inherited from the folder
            os.removexattr(new, _ACL)
        if _ACL in names and keeps_group:
            os.setxattr(new, _ACL, os.getxattr(old, _ACL))
        return keeps_group or _ACL not in names
    return False
