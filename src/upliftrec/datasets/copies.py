"""Find the files of a data set that comes in parts, in a user's own folders or zip archives."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from upliftrec.data.signals import unwinding
from upliftrec.datasets.sources import Source
from upliftrec.errors import InputError
from upliftrec.spelling import spelled


@contextmanager
def parts_of(source: Source, data: Path, cache: Path) -> Iterator[list[Path]]:
    """Each part's copy of the source's first file. Archives are unpacked only for the while."""
    if not data.exists():
        raise InputError(f"There is no {data}. Give {spelled('data')} your copy of {source.title}.")
    if any(data.rglob(source.files[0])):
        yield _named(source, data, data)
        return
    cache.mkdir(parents=True, exist_ok=True)
    with unwinding(), TemporaryDirectory(dir=cache) as scratch:
        for archive in [data] if data.is_file() else sorted(data.glob("*.zip")):
            _unpack(archive, source.files, Path(scratch, archive.name))
        yield _named(source, Path(scratch), data)


def _named(source: Source, folder: Path, data: Path) -> list[Path]:
    if not any(folder.rglob(source.files[0])):
        raise InputError(
            f"{data} holds no {source.files[0]}. Give {spelled('data')} {source.title} as it was "
            "released: a zip archive, a folder of them, or the folder that they were unpacked in."
        )
    return sorted(folder.rglob(source.files[0]))


def _unpack(archive: Path, names: tuple[str, ...], folder: Path) -> None:
    try:
        with zipfile.ZipFile(archive) as zipped:
            wanted = [name for name in zipped.namelist() if PurePosixPath(name).name in names]
            zipped.extractall(folder, wanted)  # It keeps every path inside the folder.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise InputError(
            f"{archive} is not a whole zip archive that opens without a password. "
            f"Get a fresh copy, or unpack it and give {spelled('data')} the folder."
        ) from None
