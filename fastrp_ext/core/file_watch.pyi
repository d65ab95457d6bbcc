from mmap import mmap
from os import stat_result

class FileWatch:
    checked_version: int
    def __init__(self, path: bytes, status: stat_result, pages: mmap) -> None: ...
    def may_have_changed(self) -> bool: ...
