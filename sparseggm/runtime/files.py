"""Write files so that a failure leaves the earlier ones whole."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4


@contextmanager
def replacing(*paths: str | os.PathLike[str]) -> Iterator[list[Path]]:
    """Yield a temporary path beside each of `paths`. Only when all are written do they take their places."""
    targets = [Path(path).resolve() for path in paths]
    drafts = [_draft_of(target) for target in targets]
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


def check_writable(paths: Iterable[Path], folder: Path | None, inputs: Iterable[Path] = ()) -> None:
    """Raise now if, once `folder` is made, writing `paths` would fail or destroy an input. Nothing is left behind."""
    sources = {}
    for source in inputs:
        with suppress(OSError):  # A missing input is for its reader to report.
            sources[source] = os.fstat(0) if str(source) == "-" else source.stat()
    with ExitStack() as undo:
        try:
            for path in [] if folder is None else [*reversed(folder.parents), folder]:
                if not path.exists():
                    path.mkdir(exist_ok=True)
                    undo.callback(_remove_if_empty, path)
                elif not path.is_dir():
                    raise ValueError(f"Cannot write to {folder}: {path} is not a folder.")
            for path in paths:
                draft = _draft_of(path.resolve())
                if path.exists():
                    if same := [name for name, status in sources.items() if os.path.samestat(status, path.stat())]:
                        raise ValueError(f"Writing {path} would overwrite the input {same[0]}.")
                    # It may be read-only or, on Windows, open in a spreadsheet.
                    path.open("rb+").close()
                draft.touch(exist_ok=False)
                draft.unlink()
        except OSError as error:
            raise ValueError(f"Cannot write {path}: {error.strerror}." if error.strerror else str(error)) from None


def _draft_of(target: Path) -> Path:
    if target.exists() and not target.is_file():
        raise ValueError(f"Cannot write {target}: it is not an ordinary file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {target.name}: there is no folder {target.parent}.")
    return target.with_name(f".{target.name}.{uuid4().hex[:8]}")


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):  # Another run may have begun to write there.
        folder.rmdir()
