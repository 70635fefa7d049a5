"""How records, edges' data and ledger entries are made small. Hashes cover the text, never what is here.

Any row can be read or removed without another, but for the base that like tasks share. Any may be plain.

`packing.dictionary` is part of the stored format, and never changes. It is a Zstandard dictionary: the
field names and stock phrases of records and scopes, and how often each byte occurs in made-up ones.
"""

import re
import threading
from pathlib import Path
from typing import Any

import zstandard

from narrowgate.graph.base.values import Json, from_json, to_json

DAMAGED = "damaged"  # not JSON, so it fits no hash, and an edge that carries it is malformed
_SHORT_DATA = 128  # bytes of an edge's data that are not worth unpacking at each start
_MOST_BYTES = 2**20  # a longer text stays plain, so that no damaged row can unpack to more
_HASH_BYTES = 32
_IN_ONE_STREAM = re.compile(r"call:(?P<decision>[0-9a-f]{16})([0-9a-f]{12}) (?P<outcome>[0-9a-f]{16})\2")

_FORMAT = zstandard.FORMAT_ZSTD1_MAGICLESS
_FRAME: dict[str, Any] = {"format": _FORMAT, "write_dict_id": False, "write_content_size": True}
_SETTINGS = zstandard.ZstdCompressionParameters.from_level(3, source_size=2**16, **_FRAME)
_DICTIONARY = zstandard.ZstdCompressionDict(Path(__file__).with_suffix(".dictionary").read_bytes())
_DICTIONARY.precompute_compress(compression_params=_SETTINGS)


class _Codec(threading.local):
    """Zstandard's contexts are for one thread at a time."""

    def __init__(self) -> None:
        packer = zstandard.ZstdCompressor(dict_data=_DICTIONARY, compression_params=_SETTINGS)
        self.compress = packer.compress
        self.unpacker = zstandard.ZstdDecompressor(_DICTIONARY, format=_FORMAT)


_codec = _Codec()


def pack_record(record: bytes, link: str) -> tuple[str, str, bytearray | str]:
    """The columns `record`, `hash` and `packed`. The last has the hash and then the record, or is empty."""
    if len(record) > _MOST_BYTES:
        return record.decode(), link, ""
    return "", "", bytearray.fromhex(link) + _codec.compress(record)  # sqlite3 binds it faster than bytes


def unpack_record(record: Any, link: Any, packed: Any) -> tuple[str, str]:
    """The record and its hash, from the three columns of a packed row."""
    if record != "" or link != "" or type(packed) is not bytes:
        return DAMAGED, packed[:_HASH_BYTES].hex() if type(packed) is bytes else link
    return _text(packed[_HASH_BYTES:]), packed[:_HASH_BYTES].hex()


def pack_data(data: str | None) -> tuple[str | None, bytes | None]:
    """An edge's columns `data` and `packed`."""
    if data is None or len(data) < _SHORT_DATA or len(text := data.encode()) > _MOST_BYTES:
        return data, None
    return None, _codec.compress(text)


def pack_against(data: str, base: Any) -> bytes | None:
    """`base` is other data, packed alone. None if that is damaged."""
    if (dictionary := _dictionary_of(base)) is None:
        return None
    text = data.encode()
    # With the checksum, another base than this one gives no text at all, and so no other task's rights.
    settings = zstandard.ZstdCompressionParameters.from_level(
        3, source_size=len(text), dict_size=len(dictionary), write_checksum=True, **_FRAME
    )
    return zstandard.ZstdCompressor(dict_data=dictionary, compression_params=settings).compress(text)


def unpack_data(data: Any, packed: Any, base: Any = None) -> str:
    if data is not None or type(packed) is not bytes:
        return DAMAGED
    if base is None:
        return _text(packed)
    if (dictionary := _dictionary_of(base)) is None:
        return DAMAGED
    return _text(packed, zstandard.ZstdDecompressor(dictionary, format=_FORMAT))


def _dictionary_of(base: Any) -> zstandard.ZstdCompressionDict | None:
    if (text := unpack_data(None, base)) == DAMAGED:
        return None
    return zstandard.ZstdCompressionDict(text.encode(), zstandard.DICT_TYPE_RAWCONTENT)


def pack_entry(key: str, entry: Json) -> str:
    """Most of the ledger is settled calls, whose key ends in the id of their decision.

    Where the same stream has the outcome, such an entry is its status and how far after that it lies.
    """
    match entry:
        case {"status": "succeeded" | "failed" as status, "records": [str(record)]} if len(entry) == 2:
            if ids := _IN_ONE_STREAM.fullmatch(f"{key} {record}"):
                return f"{status} {int(ids['outcome'], 16) - int(ids['decision'], 16):x}"
    return to_json(entry)


def unpack_entry(key: str, value: str) -> Json:
    if value.startswith(("succeeded ", "failed ")):
        status, _, distance = value.partition(" ")
        position, stream = int(key[-28:-12], 16) + int(distance, 16), key[-12:]
        return {"status": status, "records": [f"{position:016x}{stream}"]}
    entry: Json = from_json(value)
    return entry


def _text(packed: bytes, unpacker: zstandard.ZstdDecompressor | None = None) -> str:
    try:
        if 0 < zstandard.get_frame_parameters(packed, format=_FORMAT).content_size <= _MOST_BYTES:
            return (unpacker or _codec.unpacker).decompress(packed, allow_extra_data=False).decode()
    except (zstandard.ZstdError, UnicodeDecodeError):
        pass
    return DAMAGED
