from libc.stdint cimport int64_t, uint64_t

cdef enum:
    HEAD = 256  # bytes, which in a ZIP archive include the CRC-32 of the first member


cdef class FileWatch:
    cdef bytes path_owner
    cdef const char* path
    cdef uint64_t device, inode
    cdef public int64_t checked_version
    cdef const unsigned char[::1] head
    cdef unsigned char checked_head[HEAD]

    cdef bint is_suspect(self) noexcept nogil
