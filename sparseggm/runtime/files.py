"""Write files so that a failure leaves the earlier ones whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4


@contextmanager
def replacing(*paths: str | os.PathLike[str]) -> Iterator[list[Path]]:
    """Yield a temporary path beside each of `paths`. Only when all are written do they take their places."""
    targets = [Path(path).resolve() for path in paths]
    for target in targets:
        if target.exists() and not target.is_file():
            raise ValueError(f"Cannot write {target}: it is not an ordinary file.")
        if not target.parent.is_dir():
            raise FileNotFoundError(f"Cannot write {target.name}: there is no folder {target.parent}.")
    drafts = [target.with_name(f".{target.name}.{uuid4().hex[:8]}") for target in targets]
    try:
        yield drafts
        for draft, target in zip(drafts, targets, strict=True):
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                draft.chmod(target.stat().st_mode)
        for draft, target in zip(drafts, targets, strict=True):
            draft.replace(target)
    finally:
        for draft in drafts:
            draft.unlink(missing_ok=True)
