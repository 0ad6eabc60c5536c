"""The model file: an uncompressed zip of one JSON index and the .npy arrays that it refers to.

It holds data only. Reading one gives a tree of plain data, which is migrated to the current format
and only then built into the classes of `classes.CLASSES`.
"""

import io
import json
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from upliftrec._native.arrays import Array
from upliftrec.data.files import FilePath, atomic
from upliftrec.data.limits import MAX_MODEL_ARRAYS, MAX_MODEL_INDEX_BYTES
from upliftrec.errors import InputError, require
from upliftrec.persistence.migrations import FORMAT_VERSION, migrate
from upliftrec.persistence.tree import NUMERIC_KINDS, Node, UnknownClassError, build, to_tree

_INDEX = "upliftrec.json"
_ZIP_SIGNATURE = b"PK\3\4"
_OPENING_BYTES = 64
"""The index is the first entry, so its name lies within these."""
_CHUNK_BYTES = 1 << 18
_DIRECTORY_BYTES = 100 * MAX_MODEL_ARRAYS


class Saved(NamedTuple):
    """A file's plain data, as it was written. No class has checked it yet."""

    version: int
    tree: Any


def write_state(state: object, path: FilePath) -> None:
    """Save an object made of the table's classes, atomically. Equal states give equal bytes."""
    writer = _Writer()
    encoded = writer.encode(to_tree(state))
    index = json.dumps({"format": FORMAT_VERSION, "state": encoded}, allow_nan=False)
    with atomic(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(_entry(_INDEX), index)
        for number, array in enumerate(writer.arrays):
            with archive.open(_entry(f"{number}.npy"), "w", force_zip64=True) as file:
                npy.write_array(file, array, version=(1, 0), allow_pickle=False)


def read_state(path: FilePath) -> Any:
    """What `write_state` saved, in this release or an earlier one."""
    version, tree = read_saved(path)
    with _blaming(path):
        return build(migrate(tree, version))


def read_saved(path: FilePath) -> Saved:
    """Memory in use never exceeds the file's size by much."""
    path = Path(path).expanduser()
    if not path.is_file():
        found = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"The model {path} {found}. Name a file that `upliftrec fit` wrote.")
    with _BoundedFile(io.FileIO(path)) as file:
        opening = file.read(_OPENING_BYTES)
        has_index = _INDEX.encode() in opening or len(opening) < _OPENING_BYTES
        if not (_ZIP_SIGNATURE.startswith(opening[:4]) and has_index):
            raise InputError(
                f"{path} is not an UpliftRec model. Name a file that `upliftrec fit` wrote."
            )
        with _blaming(path):
            is_whole = zipfile.is_zipfile(file)
        if not is_whole:
            raise InputError(f"The model {path} is truncated. Copy it again, or fit it again.")
        with _blaming(path), zipfile.ZipFile(file) as archive:
            reader = _Reader(archive, file.seek(0, io.SEEK_END))
            index = reader.index()
            version = index["format"]
            require(type(version) is int and version >= 1, "format version")
            if version <= FORMAT_VERSION:
                return Saved(version, reader.decode(index["state"]))
    raise InputError(
        f"The model {path} has the newer format {version}, and this release reads up to format "
        f"{FORMAT_VERSION}. Upgrade UpliftRec, or fit the model again."
    )


@contextmanager
def _blaming(path: FilePath) -> Iterator[None]:
    """Whatever a reader, a migration or a check trips over, the cause is the file."""
    try:
        yield
    except MemoryError:
        raise
    except UnknownClassError as error:
        raise InputError(
            f"The model {path} has a part called {str(error)[:60]!r}, which this installation "
            "lacks. Install the release and the extras that it was fitted with."
        ) from None
    except Exception as error:
        cause = str(error).partition("\n")[0][:200].rstrip(".") or type(error).__name__
        cause = cause.replace("Bad CRC-32", "wrong checksum")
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

    def encode(self, tree: Any) -> Any:
        if isinstance(tree, Node):
            return {"class": tree.name, "fields": self.encode(tree.fields)["dict"]}
        if isinstance(tree, dict):
            return {"dict": {key: self.encode(part) for key, part in tree.items()}}
        if isinstance(tree, tuple):
            return [self.encode(part) for part in tree]
        if isinstance(tree, np.ndarray):
            return {"array": self._number(tree)}
        if isinstance(tree, float) and not math.isfinite(tree):
            return {"float": str(tree)}
        return tree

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


class _BoundedFile(io.BufferedReader):
    """`zipfile` reads a directory in one call, and lists it in ten times as much memory."""

    def read(self, size: int | None = -1, /) -> bytes:
        require((size or 0) <= _DIRECTORY_BYTES, "size of the directory")
        return super().read(size)


class _Reader:
    def __init__(self, archive: zipfile.ZipFile, size: int) -> None:
        self._archive = archive
        self._arrays: dict[int, Array] = {}
        entries = archive.infolist()
        require(len(entries) <= MAX_MODEL_ARRAYS, "number of arrays")
        if (claimed := sum(x.file_size for x in entries)) > size:
            raise ValueError(f"it claims {claimed:,} bytes of arrays in a file of {size:,}")
        require(all(x.compress_type == zipfile.ZIP_STORED for x in entries), "compression")

    def index(self) -> Any:
        size = self._archive.getinfo(_INDEX).file_size
        require(size <= MAX_MODEL_INDEX_BYTES, "size of the index")
        with self._archive.open(_INDEX) as file:
            _fill(memoryview(text := bytearray(size)), file)
        return json.loads(text)

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return tuple(map(self.decode, node))
        if not isinstance(node, dict):
            return node
        if "array" in node:
            return self._array(node["array"])
        if "float" in node:
            return float(node["float"])
        if "dict" in node:
            return {key: self.decode(part) for key, part in node["dict"].items()}
        require(isinstance(node["class"], str), "class names")
        return Node(node["class"], self.decode({"dict": node["fields"]}))

    def _array(self, number: int) -> Array:
        """`numpy.load` would allocate whatever the header claims."""
        require(type(number) is int, "array numbers")
        if number in self._arrays:
            return self._arrays[number]
        entry = self._archive.getinfo(f"{number}.npy")
        with self._archive.open(entry) as file:
            require(npy.read_magic(file) == (1, 0), "array format")
            shape, is_fortran, dtype = npy.read_array_header_1_0(file)
            require(dtype.kind in NUMERIC_KINDS and not is_fortran, "array types")
            claimed, held = math.prod(shape) * dtype.itemsize, entry.file_size - file.tell()
            # An empty array could otherwise claim any number of rows.
            if claimed != held or max(shape, default=0) >= 2**31 > held:
                raise ValueError(f"an array claims the shape {shape} and holds {held:,} bytes")
            array = self._arrays[number] = np.empty(shape, dtype)
            _fill(array.reshape(-1).view(np.uint8).data, file)
        return array


def _fill(buffer: memoryview, file: IO[bytes]) -> None:
    """Read the rest of an entry, a piece at a time. At its end `zipfile` verifies the checksum."""
    for start in range(0, len(buffer), _CHUNK_BYTES):
        piece = file.read(_CHUNK_BYTES)
        require(len(piece) == min(_CHUNK_BYTES, len(buffer) - start), "sizes of entries")
        buffer[start : start + len(piece)] = piece
