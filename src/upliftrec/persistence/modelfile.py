"""The model file: an uncompressed zip of one JSON index and the .npy arrays that it refers to.

It holds data only. Reading one builds no classes but those in `classes.CLASSES`.
"""

import json
import math
import struct
import zipfile
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, BinaryIO, Literal, Union, get_args, get_origin, get_type_hints
from zlib import crc32

import numpy as np
from numpy.lib import format as npy

from upliftrec._native.arrays import Array
from upliftrec.data.files import FilePath, atomic
from upliftrec.data.limits import MAX_MODEL_ARRAYS, MAX_MODEL_INDEX_BYTES
from upliftrec.errors import InputError, require
from upliftrec.persistence.classes import CLASSES, class_named, name_of

FORMAT_VERSION = 1
_INDEX = "upliftrec.json"
_ENTRY_HEADER = struct.Struct("<4s22xHH")
_NUMERIC_KINDS = "biuf"


def write_state(state: object, path: FilePath) -> None:
    """Save an object made of the table's classes, atomically. Equal states give equal bytes."""
    writer = _Writer()
    index = json.dumps({"format": FORMAT_VERSION, "state": writer.encode(state)}, allow_nan=False)
    with atomic(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(_entry(_INDEX), index)
        for number, array in enumerate(writer.arrays):
            with archive.open(_entry(f"{number}.npy"), "w", force_zip64=True) as file:
                npy.write_array(file, array, version=(1, 0), allow_pickle=False)


def read_state(path: FilePath) -> Any:
    """What `write_state` saved. Memory in use never exceeds the file's size by much."""
    path = Path(path).expanduser()
    if not path.is_file():
        found = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"The model {path} {found}. Name a file that `upliftrec fit` wrote.")
    with path.open("rb") as file:
        start = file.read(_ENTRY_HEADER.size + len(_INDEX))
        is_ours = start.startswith(b"PK\3\4") and _INDEX.encode().startswith(
            start[_ENTRY_HEADER.size :]
        )
        if not is_ours and not b"PK\3\4".startswith(start):
            raise InputError(
                f"{path} is not an UpliftRec model. Name a file that `upliftrec fit` wrote."
            )
        file.seek(max(0, path.stat().st_size - 22))
        if not file.read().startswith(b"PK\5\6"):
            raise InputError(f"The model {path} is truncated. Copy it again, or fit it again.")
        try:
            return _Reader(file, path).read()
        except (InputError, MemoryError):
            raise
        except Exception as error:  # Whatever a check trips over, the cause is the file.
            cause = str(error).partition("\n")[0][:200].rstrip(".") or type(error).__name__
            raise InputError(
                f"The model {path} is damaged: {cause}. Copy it again, or fit it again."
            ) from None


def _entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)
    entry.create_system, entry.external_attr = 3, 0o644 << 16  # The same on every platform.
    return entry


class _Writer:
    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._numbers: dict[tuple[Any, ...], list[int]] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray) and value.dtype.kind in _NUMERIC_KINDS:
            return {"array": self._number(value)}
        if (saved_as := name_of(value)) is not None:
            if is_dataclass(value):
                names = [field.name for field in fields(value) if field.init]
            else:
                names = list(getattr(value, "_fields", None) or type(value).model_fields)
            parts = {name: self.encode(getattr(value, name)) for name in names}
            return {"class": saved_as, "fields": parts}
        if type(value) in (tuple, list):
            return [self.encode(part) for part in value]
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {"dict": {key: self.encode(part) for key, part in value.items()}}
        raise InputError(
            f"A model file cannot hold a {type(value).__name__}, because it has no pickle. "
            "Keep its state in numeric arrays."
        )

    def _number(self, array: Array) -> int:
        """Equal arrays are stored once."""
        array = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        raw = array.reshape(-1).view(np.uint8)
        alike = self._numbers.setdefault((array.dtype, array.shape, raw[:64].tobytes()), [])
        for number in alike:
            if np.array_equal(self.arrays[number].reshape(-1).view(np.uint8), raw):
                return number
        alike.append(len(self.arrays))
        self.arrays.append(array)
        return alike[-1]


class _Reader:
    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._path = file, path
        self._arrays: dict[int, Array] = {}
        file.seek(-12, 2)
        require(struct.unpack("<H", file.read(2))[0] <= MAX_MODEL_ARRAYS, "number of arrays")
        with zipfile.ZipFile(file) as archive:
            self._entries = {entry.filename: entry for entry in archive.infolist()}
        claimed, size = sum(x.file_size for x in self._entries.values()), file.seek(0, 2)
        if claimed > size:
            raise ValueError(f"it claims {claimed:,} bytes of arrays in a file of {size:,}")

    def read(self) -> Any:
        entry = self._seek(_INDEX)
        require(entry.file_size <= MAX_MODEL_INDEX_BYTES, "size of the index")
        text = self._file.read(entry.file_size)
        require(crc32(text) == entry.CRC, "checksum of the index")
        index = json.loads(text)
        require(type(index["format"]) is int and index["format"] >= 1, "format version")
        if index["format"] > FORMAT_VERSION:
            raise InputError(
                f"The model {self._path} has the newer format {index['format']}, and this release "
                f"reads up to format {FORMAT_VERSION}. Upgrade UpliftRec, or fit the model again."
            )
        return self._decode(index["state"])

    def _decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return tuple(map(self._decode, node))
        if not isinstance(node, dict):
            return node
        if "array" in node:
            return self._array(node["array"])
        if "float" in node:
            return float(node["float"])
        if "dict" in node:
            return {key: self._decode(part) for key, part in node["dict"].items()}
        cls = self._class(node["class"])
        parts = {name: self._decode(part) for name, part in node["fields"].items()}
        if is_dataclass(cls):
            for name, hint in get_type_hints(cls).items():
                require(name not in parts or _fits(parts[name], hint), f"type of {name}")
        try:
            value = cls(**parts)
            if hasattr(value, "check"):
                value.check()
        except InputError as error:
            raise ValueError(str(error)) from None
        return value

    def _class(self, name: str) -> type:
        if name not in CLASSES:
            raise InputError(
                f"The model {self._path} has a part called {name[:60]!r}, which this installation "
                "lacks. Install the release and the extras that it was fitted with."
            )
        return class_named(name)

    def _seek(self, name: str) -> zipfile.ZipInfo:
        entry = self._entries[name]
        require(entry.compress_type == zipfile.ZIP_STORED, "compression")
        self._file.seek(entry.header_offset)
        magic, *lengths = _ENTRY_HEADER.unpack(self._file.read(_ENTRY_HEADER.size))
        require(magic == b"PK\3\4", "offsets")
        self._file.seek(sum(lengths), 1)
        return entry

    def _array(self, number: int) -> Array:
        """Read straight into the array, which `zipfile` would copy twice."""
        require(type(number) is int, "array numbers")
        if number in self._arrays:
            return self._arrays[number]
        entry, start = self._seek(f"{number}.npy"), self._file.tell()
        require(npy.read_magic(self._file) == (1, 0), "array format")
        shape, is_fortran, dtype = npy.read_array_header_1_0(self._file)
        require(dtype.kind in _NUMERIC_KINDS and not is_fortran, "array types")
        header_size = self._file.tell() - start
        claimed, held = math.prod(shape) * dtype.itemsize, entry.file_size - header_size
        # An empty array could otherwise claim any number of rows.
        if claimed != held or max(shape, default=0) >= 2**31 > held:
            raise ValueError(f"an array claims the shape {shape} and holds {held:,} bytes")
        self._file.seek(start)
        header, array = self._file.read(header_size), np.empty(shape, dtype)
        raw = array.reshape(-1).view(np.uint8)
        require(self._file.readinto(raw) == held, "array sizes")  # type: ignore[attr-defined]
        require(crc32(raw.data, crc32(header)) == entry.CRC, "checksum of an array")
        self._arrays[number] = array
        return array


def _fits(value: Any, hint: Any) -> bool:
    """Whether a field holds the kind of thing that its class declares. `check()` does the rest."""
    kind, parts = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType):
        return any(_fits(value, part) for part in parts)
    if kind is Literal:
        return isinstance(value, str | int) and value in parts
    if kind in (tuple, list):
        element = parts[0] if parts[1:] == (...,) else Any
        return isinstance(value, tuple) and all(_fits(x, element) for x in value)
    if kind is float:
        return isinstance(value, int | float)
    if getattr(kind, "_is_protocol", False):
        return name_of(value) is not None
    return kind is Any or not isinstance(kind, type) or isinstance(value, kind)
