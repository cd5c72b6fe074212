"""Compressors whose output depends on the data alone: no time, name or write size is in it."""

import bz2
import lzma
import zlib
from collections.abc import Callable
from typing import Protocol

from mr_dask.core.sizes import KIB, MIB
from mr_dask.storage.codecs.decoders import import_zstd

# Hadoop reads a chunk into a buffer of 256 KiB, which must hold it even if it has grown.
_BLOCK_SIZE = 128 * KIB
# Twice the window of zstd's default level, so that starting afresh costs little.
_FRAME_SIZE = 4 * MIB


class Encoder(Protocol):
    def compress(self, data: bytes, /) -> bytes: ...

    def flush(self) -> bytes:
        """The end of the stream."""


class _BlockEncoder:
    """Encodes blocks of one size, each on its own."""

    def __init__(self, encode: Callable[[bytes], bytes]) -> None:
        self._encode = encode
        self._pending = bytearray()

    def compress(self, data: bytes, /) -> bytes:
        self._pending += data
        blocks = []
        # Something stays for `flush`, so that only an empty stream has an empty block.
        while len(self._pending) > _BLOCK_SIZE:
            blocks.append(self._encode(bytes(self._pending[:_BLOCK_SIZE])))
            del self._pending[:_BLOCK_SIZE]
        return b"".join(blocks)

    def flush(self) -> bytes:
        return self._encode(bytes(self._pending))


class InFrames:
    """Starts a new stream at even steps, where a split can then begin."""

    def __init__(self, create: Callable[[], Encoder]) -> None:
        self._create = create
        self._frame, self._room = create(), _FRAME_SIZE

    def compress(self, data: bytes, /) -> bytes:
        stored: list[bytes] = []
        while len(data) > self._room:
            stored += self._frame.compress(data[: self._room]), self._frame.flush()
            data, self._frame, self._room = data[self._room :], self._create(), _FRAME_SIZE
        self._room -= len(data)
        return b"".join([*stored, self._frame.compress(data)])

    def flush(self) -> bytes:
        return self._frame.flush()


class _Lz4FrameEncoder:
    def __init__(self) -> None:
        import lz4.frame

        self._frame = lz4.frame.LZ4FrameCompressor(block_linked=False, content_checksum=True)
        self._header: bytes = self._frame.begin()

    def compress(self, data: bytes, /) -> bytes:
        header, self._header = self._header, b""
        return header + bytes(self._frame.compress(data))

    def flush(self) -> bytes:
        return self._header + bytes(self._frame.flush())


def _hadoop_blocks(shrink: Callable[[bytes], bytes]) -> Encoder:
    def encode(block: bytes) -> bytes:
        if not block:
            return bytes(4)
        chunk = shrink(block)
        return len(block).to_bytes(4) + len(chunk).to_bytes(4) + chunk

    return _BlockEncoder(encode)


def gzip_encoder() -> Encoder:
    # ISA-L is faster, but its output is larger and may vary with the processor.
    return zlib.compressobj(wbits=16 + zlib.MAX_WBITS)


def deflate_encoder() -> Encoder:
    return zlib.compressobj()


def bz2_encoder() -> Encoder:
    return bz2.BZ2Compressor()


def xz_encoder() -> Encoder:
    return lzma.LZMACompressor()


def zstd_encoder() -> Encoder:
    zstd = import_zstd()
    encoder: Encoder = zstd.ZstdCompressor(options={zstd.CompressionParameter.checksum_flag: 1})
    return encoder


def lz4_encoder() -> Encoder:
    return _Lz4FrameEncoder()


def hadoop_lz4_encoder() -> Encoder:
    import lz4.block

    return _hadoop_blocks(lambda block: lz4.block.compress(block, store_size=False))


def framed_snappy_encoder() -> Encoder:
    import cramjam

    return _BlockEncoder(lambda block: bytes(cramjam.snappy.compress(block)))


def hadoop_snappy_encoder() -> Encoder:
    import cramjam

    return _hadoop_blocks(lambda block: bytes(cramjam.snappy.compress_raw(block)))
