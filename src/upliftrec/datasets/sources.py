"""Where each data set comes from, and how to fetch and verify it."""

import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO
from zlib import crc32

from upliftrec import __version__
from upliftrec.data.signals import unwinding
from upliftrec.errors import InputError
from upliftrec.progress import track
from upliftrec.spelling import spelled

_HEADERS = {"User-Agent": f"upliftrec/{__version__}"}  # Zenodo may refuse that of Requests.


@dataclass(frozen=True)
class Source:
    title: str
    credit: str
    files: tuple[str, ...]
    """The files that the reader needs, by name, wherever they lie in the owners' archive."""
    url: str | None = None
    """None where the owners do not let it be downloaded freely."""
    checksum: str = ""
    optional: tuple[str, ...] = ()
    """Files that are read if they are there."""
    other_files: tuple[str, ...] = ()
    """`files`, as they are called in another common layout."""
    unbiased: bool = True
    """Whether it has a randomly or fully exposed part, as the paper's experiments need."""
    in_parts: bool = False
    """Whether it comes as a folder or an archive for each of training, validation and test."""


SOURCES: dict[str, Source] = {
    "coat": Source(
        "Coat",
        "Schnabel et al., ICML 2016. Reported as CC BY-NC 4.0.",
        (
            "train.ascii",
            "test.ascii",
            "item_features.ascii",
            "item_features_map.txt",
            "user_features.ascii",
            "user_features_map.txt",
        ),
        "https://www.cs.cornell.edu/~schnabts/mnar/coat.zip",
        "sha256:6073d0b515ed1f6e830e4fead66dc76ad7991a7553eaa58e228b234a9d19daed",
        optional=("propensities.ascii",),
    ),
    "kuairec": Source(
        "KuaiRec",
        "Gao et al., CIKM 2022. CC BY-SA 4.0.",
        ("big_matrix.csv", "small_matrix.csv", "item_categories.csv"),
        "https://zenodo.org/records/18164998/files/KuaiRec.zip",
        "md5:261550d472c48eff4990fb13c0e5bcf7",
        optional=("user_features.csv",),
    ),
    "kuairand": Source(
        "KuaiRand-Pure",
        "Gao et al., CIKM 2022. CC BY-SA 4.0.",
        (
            "log_standard_4_08_to_4_21_pure.csv",
            "log_standard_4_22_to_5_08_pure.csv",
            "log_random_4_22_to_5_08_pure.csv",
            "video_features_basic_pure.csv",
        ),
        "https://zenodo.org/records/10439422/files/KuaiRand-Pure.tar.gz",
        "md5:0820331067a3784d9691136f772b35a7",
        optional=("user_features_pure.csv",),
    ),
    "yahoo": Source(
        "Yahoo!R3",
        "Marlin and Zemel, RecSys 2009. Licensed by Yahoo; it may not be redistributed.",
        ("ydata-ymusic-rating-study-v1_0-train.txt", "ydata-ymusic-rating-study-v1_0-test.txt"),
        optional=("ydata-ymusic-rating-study-v1_0-survey-answers.txt",),
        other_files=("user.txt", "random.txt"),
    ),
    "ranklens": Source(
        "RankLens",
        "Metarank. CC BY-SA 4.0, with film details from TMDB.",
        ("events.jsonl.gz",),
        "https://github.com/metarank/metarank/raw/master/src/test/resources/ranklens/events/"
        "events.jsonl.gz",
        "sha256:d4009c698bcc23f0648107dc167f2a3c797ebcb1737e68ec727c7057558a99aa",
        unbiased=False,
    ),
    "movielens": Source(
        "MovieLens-small",
        "GroupLens, University of Minnesota. For research, and not for commercial use.",
        ("ratings.csv", "movies.csv"),
        "https://files.grouplens.org/datasets/movielens/ml-latest-small.zip",
        "sha256:696d65a3dfceac7c45750ad32df2c259311949efec81f0f144fdfb91ebc9e436",
        unbiased=False,
    ),
    "mind": Source(
        "MIND",
        "Wu et al., ACL 2020. For non-commercial research, under Microsoft's terms.",
        ("behaviors.tsv", "news.tsv"),
        unbiased=False,
        in_parts=True,
    ),
    "ebnerd": Source(
        "EB-NeRD",
        "Ekstra Bladet, under the terms that you accepted at recsys.eb.dk.",
        ("behaviors.parquet", "articles.parquet"),
        unbiased=False,
        in_parts=True,
    ),
}


def source_of(name: str) -> Source:
    if name not in SOURCES:
        raise InputError(f"There is no data set '{name}'. Choose from: {', '.join(SOURCES)}.")
    return SOURCES[name]


@unwinding()
def fetch(source: Source, cache: Path | None = None, url: str | None = None) -> Path:
    """Download the owners' archive unless the cache has it, and return its unpacked folder."""
    import pooch

    if source.url is None:
        raise InputError(
            f"{source.title} cannot be downloaded: its licence is personal. "
            f"Give {spelled('data')} the folder that holds your copy of "
            f"{' and '.join(source.files)}."
        )
    url = url or source.url
    try:
        archive = pooch.retrieve(
            url,
            source.checksum,
            fname=PurePosixPath(source.url).name,
            path=cache or default_cache(),
            downloader=pooch.HTTPDownloader(_Bar(), 1 << 20, headers=_HEADERS),
        )
    except OSError as error:
        raise InputError(
            f"Could not download {url}: {_cause(error)}. Try again, give {spelled('url')} a "
            f"mirror, or fetch the archive yourself and give it to {spelled('data')}."
        ) from error
    except ValueError as error:
        raise InputError(
            f"What {url} sent is not {source.title} as released: its checksum differs. Try again, "
            f"or unpack a copy that you trust and give {spelled('data')} its folder."
        ) from error
    return _unpack(Path(archive), source, Path(archive).parent)


def _cause(error: OSError) -> str:
    """In place of the text that Requests gives, which names its own classes."""
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code}"
    return error.strerror or "the connection failed"


def default_cache() -> Path:
    import pooch

    return Path(pooch.os_cache("upliftrec"))


def locate(source: Source, data: Path, cache: Path | None = None) -> list[Path]:
    """The files that the reader needs, from a folder or from the owners' archive."""
    import pooch

    if data.is_file():
        algorithm, _, digest = source.checksum.partition(":")
        if not digest or pooch.file_hash(str(data), algorithm) != digest:
            raise InputError(
                f"{data} is not the {source.title} archive as released. If you trust it, "
                f"unpack it and give {spelled('data')} the folder."
            )
        data = _unpack(data, source, cache or default_cache())
    names = source.files
    if not any(data.rglob(names[0])) and any(any(data.rglob(x)) for x in source.other_files):
        names = source.other_files
    optional = [name for name in source.optional if any(data.rglob(name))]
    return [find(data, name) for name in (*names, *optional)]


def find(folder: Path, name: str) -> Path:
    """The one file called `name` at any depth, since the archives' top folders vary."""
    if not folder.is_dir():
        raise InputError(
            f"There is no folder {folder}. Give {spelled('data')} the data set's folder."
        )
    found = sorted(folder.rglob(name))
    if not found:
        raise InputError(
            f"{folder} holds no {name}. Give {spelled('data')} the data set as it was released."
        )
    if len(found) > 1:
        raise InputError(
            f"Both {found[0]} and {found[1]} exist. Give {spelled('data')} one copy's folder."
        )
    return found[0]


class _Bar:
    """The progress bar that Pooch asks for, counting megabytes."""

    total = 0

    def __init__(self) -> None:
        self.steps: Iterator[int] | None = None

    def update(self, _: int) -> None:
        if self.steps is None:
            megabytes = (self.total >> 20) + 1
            self.steps = track(range(megabytes), "Downloading", megabytes)
        next(self.steps, None)

    def reset(self) -> None:
        pass

    def close(self) -> None:
        self.steps = None


def _unpack(archive: Path, source: Source, cache: Path) -> Path:
    """Copy out only the files needed, by name alone, so that no stored path is ever followed."""
    names = (*source.files, *source.optional)
    folder = cache / f"{source.title}-{crc32(repr((source.checksum, names)).encode()):08x}"
    if folder.exists():
        return folder
    cache.mkdir(parents=True, exist_ok=True)
    with unwinding(), TemporaryDirectory(dir=cache) as scratch:
        (draft := Path(scratch, "files")).mkdir()
        for member, stream in _members(archive, source):
            if (name := PurePosixPath(member).name) in names:
                with (draft / name).open("wb") as file:
                    shutil.copyfileobj(stream, file)
        draft.replace(folder)
    return folder


def _members(archive: Path, source: Source) -> Iterator[tuple[str, IO[bytes]]]:
    if PurePosixPath(source.url or "").name in source.files:  # The download is the one file.
        with archive.open("rb") as file:
            yield source.files[0], file
    elif zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for name in zipped.namelist():
                with zipped.open(name) as stream:
                    yield name, stream
    else:
        with tarfile.open(archive) as tar:
            for member in tar:
                if member.isfile() and (contents := tar.extractfile(member)):
                    yield member.name, contents
