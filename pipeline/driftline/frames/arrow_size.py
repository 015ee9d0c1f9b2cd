"""The size to which an Arrow IPC file inflates, which pyarrow tells only by inflating it.

The numbers of the fields are those of File.fbs and Message.fbs in Arrow's format specification.
"""

import struct
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

FILE_MARK = b"ARROW1"
_FOOTER_BLOCKS = (2, 3)  # dictionaries, record batches
_MESSAGE_HEADER, _MESSAGE_METADATA = 2, 4
_DICTIONARY_DATA = 1
_BATCH_BUFFERS, _BATCH_COMPRESSION = 2, 3


class _Table:
    """A FlatBuffers table, to which the offset at `pointer` leads."""

    def __init__(self, data: memoryview, pointer: int = 0) -> None:
        self._data = data
        self._start = self._follow(pointer)

    def _number(self, code: str, at: int) -> int:
        return int(struct.unpack_from(code, self._data, at)[0])

    def _follow(self, pointer: int) -> int:
        return pointer + self._number("<I", pointer)

    def place(self, field: int) -> int:
        """0 if the field is absent."""
        vtable, slot = self._start - self._number("<i", self._start), 4 + 2 * field
        offset = self._number("<H", vtable + slot) if slot < self._number("<H", vtable) else 0
        return offset and self._start + offset

    def table(self, field: int) -> "_Table":
        return _Table(self._data, self.place(field))

    def structs(self, field: int, layout: str) -> Iterator[tuple[int, ...]]:
        if pointer := self.place(field):
            start = self._follow(pointer)
            size = self._number("<I", start) * struct.calcsize(layout)
            yield from struct.iter_unpack(layout, self._data[start + 4 : start + 4 + size])


def _messages(buffer: Any) -> Iterator[Any]:
    file = memoryview(buffer).cast("B")
    if file[: len(FILE_MARK)] != FILE_MARK:
        yield from pa.ipc.MessageReader.open_stream(buffer)
        return
    if file[-len(FILE_MARK) :] != FILE_MARK:
        raise ValueError("its footer is missing")
    end = len(file) - len(FILE_MARK) - 4
    footer = _Table(file[end - int.from_bytes(file[end : end + 4], "little") : end])
    for field in _FOOTER_BLOCKS:
        for offset, _, _ in footer.structs(field, "<qi4xq"):
            yield pa.ipc.read_message(buffer.slice(offset))


def inflated_size(buffer: Any) -> int:
    total = 0
    for message in _messages(buffer):
        if message.type == "schema":
            continue
        about = _Table(memoryview(message.metadata))
        batch = about.table(_MESSAGE_HEADER)
        if message.type == "dictionary":
            batch = batch.table(_DICTIONARY_DATA)
        # Before version 5, it was a message's metadata that named the codec.
        in_metadata = message.metadata_version < pa.ipc.MetadataVersion.V5 and about.place(_MESSAGE_METADATA)
        compressed = batch.place(_BATCH_COMPRESSION) or in_metadata
        for offset, size in batch.structs(_BATCH_BUFFERS, "<2Q"):
            total += max(size, struct.unpack_from("<q", message.body, offset)[0]) if compressed and size else size
    return total
