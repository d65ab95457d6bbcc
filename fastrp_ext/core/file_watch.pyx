"""Notices that a mapped file may have changed. Compiled code can ask it without the GIL."""

cimport cython
from libc.string cimport memcmp, memcpy
from posix.stat cimport stat, struct_stat


cdef extern from * nogil:
    """
    #ifdef __APPLE__
    #define st_ctim st_ctimespec
    #endif
    """


@cython.final
cdef class FileWatch:
    """Watches the file with this `os.stat` result through its path, so it holds no descriptor.

    A file's version is its `st_ctime_ns`. Every write changes that, and no program can set it.
    """

    def __init__(self, bytes path not None, status, const unsigned char[::1] pages):
        self.path_owner, self.path = path, path
        self.device, self.inode = status.st_dev, status.st_ino
        self.checked_version, self.head = status.st_ctime_ns, pages[:HEAD]
        memcpy(self.checked_head, &self.head[0], len(self.head))

    cdef bint is_suspect(self) noexcept nogil:
        cdef struct_stat now
        if stat(self.path, &now) == 0 and now.st_dev == self.device and now.st_ino == self.inode:
            return now.st_ctim.tv_sec * 1_000_000_000 + now.st_ctim.tv_nsec != self.checked_version
        # The file has lost its path. If it was copied over under a new one, its head has changed.
        return memcmp(self.checked_head, &self.head[0], self.head.shape[0]) != 0

    def may_have_changed(self):
        """Say whether the file differs in any way that shows without reading it all."""
        return self.is_suspect()
