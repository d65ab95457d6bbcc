"""The container of a saved index: an uncompressed .npz file. docs/index-file.md specifies it.

It holds a document: dicts and lists of plain values and arrays. The manifest is that document in
JSON, with each array replaced by its member's name, and says where each member's values lie.
"""

import errno
import json
import math
import os
import struct
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO
from zipfile import ZipFile, ZipInfo

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.runtime.memory import aligned_empty
from fastrp._core.runtime.team import Advance, Team
from fastrp.neighbors._storage.crc import BLOCK, crc32
from fastrp.neighbors._storage.fields import Fields
from fastrp.neighbors._storage.mapped_file import MappedFile, Span

_MANIFEST = "index.json"
_ALIGNMENT = 64  # bytes: a cache line. NumPy pads a header to a multiple of this too
_LOCAL_HEADER = 30 + 20 + 4  # bytes of a ZIP header, its ZIP64 field, and the padding field's head
_PADDING_FIELD = 0xD935  # readers skip a field that they do not know
_LONGEST_NPY_HEADER = 1 << 16  # bytes
_TYPES = ("|b1", "|u1", "|i1", "<u2", "<i2", "<f2", "<i4", "<f4", "<i8", "<f8")


def write_archive(file: BinaryIO, document: Fields) -> None:
    """Write a document. An iterator stands for a list whose items are made one at a time."""
    entries: Fields = {}

    def written(value: Any, name: str) -> Any:
        if isinstance(value, np.ndarray):
            entries[name[1:]] = _write_member(zipped, file, name[1:], value)
            return {"array": name[1:]}
        if isinstance(value, dict):
            return {key: written(part, f"{name}/{key}") for key, part in value.items()}
        if isinstance(value, list | tuple | Iterator):
            items: list[Any] = []
            for part in value:
                items.append(written(part, f"{name}/{len(items)}"))
                del part  # before the next is made
            return items
        return value.item() if isinstance(value, np.generic) else value

    with ZipFile(file, "w") as zipped:
        manifest = written(document, "") | {"arrays": entries}
        zipped.writestr(ZipInfo(_MANIFEST), json.dumps(manifest, indent=1))


def _write_member(zipped: ZipFile, file: BinaryIO, name: str, array: Array) -> Fields:
    """Write an array as a .npy member, and return its entry in the manifest."""
    info, array = ZipInfo(f"{name}.npy"), np.ascontiguousarray(array)
    padding = -(file.tell() + _LOCAL_HEADER + len(info.filename)) % _ALIGNMENT
    info.extra = struct.pack("<HH", _PADDING_FIELD, padding) + bytes(padding)
    with zipped.open(info, "w", force_zip64=True) as member:
        header = np.lib.format.header_data_from_array_1_0(array)
        np.lib.format.write_array_header_1_0(member, header)
        offset, data = file.tell(), array.reshape(-1).view(np.uint8)
        for start in range(0, len(data), BLOCK):  # so that Ctrl-C can come between
            member.write(data[start : start + BLOCK].data)
    return {"dtype": array.dtype.str, "shape": array.shape, "offset": offset}


class ArchiveReader:
    """An open archive. Damage is a `ValueError`, and a failure to read is the `OSError`."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.size = file, os.fstat(file.fileno()).st_size
        try:
            with ZipFile(file) as zipped:
                self._members = {info.filename: info for info in zipped.infolist()}
                self.manifest = dict(json.loads(zipped.read(_MANIFEST)))
        except Exception as error:  # damage shows as any of a dozen types, down to EOFError
            # ZipFile may hide an OSError behind its own. EINVAL is a seek to a damaged offset.
            for cause in error, error.__context__:
                if isinstance(cause, OSError) and cause.errno not in (None, errno.EINVAL):
                    raise cause from None
            raise ValueError(f"its {_MANIFEST} cannot be read: {error}") from error

    def document(self, team: Team, *, mapped: bool) -> tuple[Fields, MappedFile | None]:
        """Return the document, with read-only arrays that all match their CRC-32."""
        entries, arrays = self.manifest["arrays"], {}
        spans = {name: self._span(name, entry) for name, entry in entries.items()}
        total = sum(span.stop - entries[name]["offset"] for name, span in spans.items())
        if total > self.size:
            raise ValueError("its arrays overlap")
        source = MappedFile(self._file, list(spans.values())) if mapped else None
        with team.bar("Loading", total) as advance:
            for name, entry in entries.items():
                offset, span = entry["offset"], spans[name]
                if source:
                    self._check(name, span, offset, None, team, advance)
                    values = memoryview(source.pages)[offset : span.stop]
                else:
                    aligned = aligned_empty((span.stop - offset,), np.uint8)
                    self._check(name, span, offset, aligned, team, advance)
                    # Not a view, since SciPy copies an array far smaller than its base.
                    values = aligned.data.toreadonly()
                arrays[name] = np.frombuffer(values, entry["dtype"]).reshape(entry["shape"])
        return _with_arrays(self.manifest, arrays), source

    def _span(self, name: str, entry: Fields) -> Span:
        """Return where a member lies, if it holds numbers that are aligned and within the file."""
        shape, offset, member = entry["shape"], entry["offset"], self._members[f"{name}.npy"]
        are_counts = all(type(number) is int and number >= 0 for number in (*shape, offset))
        if entry["dtype"] not in _TYPES or not are_counts:
            raise ValueError(f"{name} has no valid type and shape")
        stop = offset + math.prod(shape) * np.dtype(entry["dtype"]).itemsize
        start = stop - member.file_size
        has_header = start >= 0 and 0 < offset - start <= _LONGEST_NPY_HEADER
        if offset % _ALIGNMENT or stop > self.size or not has_header:
            raise ValueError(f"{name} is misplaced")
        return Span(start, stop, member.CRC)

    def _check(
        self, name: str, span: Span, offset: int, kept: Array | None, team: Team, advance: Advance
    ) -> None:
        """Read a member whose values begin at `offset`, into `kept` if given, and check it."""

        def read(start: int, stop: int) -> Array:
            advance(stop - start)
            if kept is None:
                return self._read(start, np.empty(stop - start, np.uint8))
            return self._read(start, kept[start - offset : stop - offset])

        header = self._read(span.start, np.empty(offset - span.start, np.uint8))
        if crc32(read, offset, span.stop, zlib.crc32(header.data), team) != span.crc:
            raise ValueError(f"{name} does not match its checksum")

    def _read(self, start: int, block: Array) -> Array:
        filled = 0
        while filled < len(block):
            count = os.preadv(self._file.fileno(), [block[filled:].data], start + filled)
            if count == 0:
                raise ValueError("it ends early")
            filled += count
        return block


def _with_arrays(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, dict):
        if value.keys() == {"array"}:
            return arrays[value["array"]]
        return {key: _with_arrays(part, arrays) for key, part in value.items()}
    return [_with_arrays(part, arrays) for part in value] if isinstance(value, list) else value
