"""A file that an index has mapped, and which another program could overwrite at any time."""

import mmap
import os
import sys
import time
from typing import BinaryIO, NamedTuple

from fastrp._core.runtime.team import Team
from fastrp.neighbors._storage.crc import crc32
from fastrp_ext.core.file_watch import FileWatch

_CLOCK_TICK = 0.01  # seconds; two writes that are closer together may get the same file time


class Span(NamedTuple):
    """A range of a file's bytes, and the CRC-32 that they must have."""

    start: int
    stop: int
    crc: int


class MappedFile:
    """The pages of an open file. The caller checks the `spans` first, once it has made this."""

    def __init__(self, file: BinaryIO, spans: list[Span]) -> None:
        self._path, self._spans = os.path.realpath(file.name), spans
        self._status = _settled(os.fstat(file.fileno()))
        if sys.version_info >= (3, 13):
            self.pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ, trackfd=False)
        else:
            self.pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self.watch = FileWatch(os.fsencode(self._path), self._status, self.pages)

    def check(self, team: Team, *, in_full: bool = False) -> None:
        """Refuse a file whose bytes have changed. Unless `in_full`, it is read only on suspicion.

        So `touch`, `chmod` or a new link cost one reading of the file, and are then forgotten.
        """
        is_suspect = self.watch.may_have_changed()
        if not (is_suspect or in_full):
            return
        status = self._status_at_its_path()
        # Reading a page beyond the end of a file would kill the process.
        may_be_shorter = status.st_size != len(self.pages) if status else is_suspect
        if may_be_shorter or not all(self._holds(span, team) for span in self._spans):
            raise ValueError(
                f"{self._path!r} has been overwritten since this index mapped it; load it again. "
                "To replace a mapped file, use save or mv, and not cp."
            )
        if status:
            self.watch.checked_version = status.st_ctime_ns

    def _status_at_its_path(self) -> os.stat_result | None:
        try:
            status = os.stat(self._path)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return None
        return _settled(status) if os.path.samestat(status, self._status) else None

    def _holds(self, span: Span, team: Team) -> bool:
        pages = memoryview(self.pages)
        return crc32(lambda a, b: pages[a:b], span.start, span.stop, 0, team) == span.crc


def _settled(status: os.stat_result) -> os.stat_result:
    """Return a file's status once any further write is sure to give it a later time."""
    age = time.time() - status.st_ctime
    if abs(age) < _CLOCK_TICK:
        time.sleep(_CLOCK_TICK - age)
    return status
