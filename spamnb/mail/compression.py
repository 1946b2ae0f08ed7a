"""Decompress a stream of blocks, in any format that Dovecot or an archiver writes."""

import io
import re
from collections.abc import Iterator
from functools import partial
lazy import bz2
lazy import gzip
lazy import lzma
lazy import zlib
lazy from compression import zstd

lazy import cramjam

from spamnb.mail.limits import EXPANSION_ALLOWANCE_BYTES, MAX_EXPANSION_RATIO

BLOCK_BYTES = 2**16

_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bzip2>BZh[1-9](?:1AY&SY|\x17rE8P))|(?P<xz>\xfd7zXZ\0)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd)|(?P<lz4>Dovecot-LZ4\x0d\x2a\x9b\xc5)"
)
# Dovecot frames LZ4 itself: the magic and a maximum chunk size, then length-prefixed chunks.
_LZ4_HEADER_BYTES = 19
_MAX_LZ4_CHUNK_BYTES = 2**20


class DecompressionError(Exception):
    """Compressed data is corrupt, is truncated, or exceeds its `ExpansionBudget`."""


class ExpansionBudget:
    """The bytes that one file may still expand to, shared by all its members and layers."""

    def __init__(self, file_size: int) -> None:
        self._remaining_bytes = EXPANSION_ALLOWANCE_BYTES + MAX_EXPANSION_RATIO * file_size

    @property
    def is_exhausted(self) -> bool:
        return self._remaining_bytes < 0

    def limit_output(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        """Yield decompressed `blocks`, and raise DecompressionError past the budget."""
        for block in blocks:
            yield block
            self._remaining_bytes -= len(block)
            if self.is_exhausted:
                raise DecompressionError(f"it expands to over {MAX_EXPANSION_RATIO} times its size")

    def credit_input(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        """Yield the `blocks` of a pipe, whose size is known only as it is read."""
        for block in blocks:
            self._remaining_bytes += MAX_EXPANSION_RATIO * len(block)
            yield block


class _BlockReader(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = filter(None, blocks)
        self._pending = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        pending = self._pending or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(pending))
        buffer[:size], self._pending = pending[:size], pending[size:]
        return size


def open_blocks(blocks: Iterator[bytes]) -> io.BufferedReader:
    """Return a file object, which cannot seek, that reads from `blocks`."""
    return io.BufferedReader(_BlockReader(blocks))


def detect_compression(head: bytes) -> str | None:
    """Return the name of the compression format of a file that starts with `head`, or None."""
    match = _MAGIC.match(head)
    return match.lastgroup if match else None


def decompress_blocks(blocks: Iterator[bytes], format_name: str) -> Iterator[bytes]:
    """Yield as much as can be decompressed, then raise DecompressionError if there is a fault."""
    with open_blocks(blocks) as file:
        try:
            if format_name == "lz4":
                yield from _decompress_dovecot_lz4(file)
            else:
                with _open_compressed(file, format_name) as reader:
                    yield from iter(partial(reader.read1, BLOCK_BYTES), b"")
        except EOFError as error:
            raise DecompressionError(f"its {format_name} data ends early") from error
        except (OSError, MemoryError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
            if getattr(error, "errno", None):  # from the disk, not from the decoder
                raise
            raise DecompressionError(f"its {format_name} data is corrupt") from error


def _open_compressed(file: io.BufferedReader, format_name: str) -> io.BufferedIOBase:
    match format_name:
        case "gzip":
            return gzip.GzipFile(fileobj=file)
        case "bzip2":
            return bz2.BZ2File(file)
        case "xz":
            return lzma.LZMAFile(file)
        case _:
            return zstd.ZstdFile(file)


def _decompress_dovecot_lz4(file: io.BufferedReader) -> Iterator[bytes]:
    file.read(_LZ4_HEADER_BYTES)
    output = bytearray(_MAX_LZ4_CHUNK_BYTES)
    while prefix := file.read(4):
        chunk_size = int.from_bytes(prefix)
        chunk = file.read(min(chunk_size, 2 * _MAX_LZ4_CHUNK_BYTES))
        if len(chunk) < chunk_size:
            raise EOFError
        try:
            size = cramjam.lz4.decompress_block_into(chunk, output, len(output))
        except cramjam.DecompressionError as error:
            raise DecompressionError("its lz4 data is corrupt") from error
        yield bytes(output[:size])
