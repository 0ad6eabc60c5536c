"""Write files so that a failure never costs the user an earlier one."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from uuid import uuid4

from upliftrec.data.signals import unwinding
from upliftrec.data.sources import Source, inputs_of
from upliftrec.errors import InputError

FilePath = str | os.PathLike[str]


def check_output(out: FilePath, inputs: Iterable[Source | None] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written or that is an input."""
    target = Path(out).expanduser().resolve()
    for source in chain.from_iterable(map(inputs_of, inputs)):
        path = source.resolve()
        if target.is_relative_to(path) or (target.exists() and target.samefile(path)):
            raise InputError(f"Writing {out} would change the input {source}. Choose another name.")
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {out}: it is a folder or a device. Name a file.")
    if not target.parent.is_dir():
        raise InputError(
            f"Cannot write {out}: there is no folder {target.parent}. Create it first."
        )


@contextmanager
def atomic(out: FilePath) -> Iterator[Path]:
    """Yield a temporary path, which replaces `out` once the block ends without an error."""
    check_output(out)
    target = Path(out).expanduser().resolve()
    draft = target.with_name(f".{uuid4().hex}{target.suffix[:16]}")
    with unwinding():
        try:
            draft.touch()
            if target.exists():
                shutil.copymode(target, draft)
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(target)
        except OSError as error:
            raise InputError(
                f"Cannot write {out}: {error.strerror or error}. Any earlier file is intact. "
                "Check the folder's permissions and free space."
            ) from error
        finally:
            draft.unlink(missing_ok=True)
