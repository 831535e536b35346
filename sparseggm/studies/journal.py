"""A study's finished runs on disk: one line of JSON for each, appended as it ends."""

import hashlib
import json
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np

from sparseggm.studies.trial import Trial

_HEADER = '{"sparseggm_study": 1}\n'


class Journal:
    """A run is reused only if its truth, estimator and seed are still the same."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._rows: dict[str, dict[str, Any]] = {}
        self._digests: dict[tuple[str, str], str] = {}
        text = path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""
        if not text.startswith(_HEADER) and not _HEADER.startswith(text):
            raise ValueError(f"{path} is not a study's checkpoint, and will not be overwritten.")
        # An interruption may have torn the last line.
        *lines, torn = text.split("\n")
        for number, line in enumerate(lines[1:], start=2):
            try:
                row = json.loads(line)
                self._rows[row.pop("key")] = row
            except (ValueError, KeyError, AttributeError, TypeError):
                raise ValueError(
                    f"Line {number} of the checkpoint {path} is damaged. Delete that line to go on."
                ) from None
        with path.open("ab") as file:
            file.truncate(max(file.tell() - len(torn), 0))
            file.write(b"" if lines else _HEADER.encode())

    def find(self, trial: Trial) -> dict[str, Any] | None:
        return self._rows.get(self._key(trial))

    def add(self, trial: Trial, row: dict[str, Any]) -> None:
        with self.path.open("a", encoding="utf-8", newline="\n") as file:
            file.write(json.dumps({"key": self._key(trial), **row}) + "\n")

    def _key(self, trial: Trial) -> str:
        names = trial.truth_name, trial.estimator_name
        if names not in self._digests:
            with np.printoptions(threshold=sys.maxsize, precision=17):
                description = f"{type(trial.estimator)} {sorted(trial.estimator.get_params().items())}"
            # One draw of the truth, rounded so that another machine agrees, stands for its definition.
            try:
                first = Trial(**{**vars(trial), "repeat": 0}).truth().strips.astype(np.float16).tobytes()
            except Exception as error:
                first = repr(error).encode()
            self._digests[names] = hashlib.sha256(
                re.sub(r"0x[0-9a-fA-F]+", "", description).encode() + first
            ).hexdigest()[:16]
        return json.dumps([*trial.labels.values(), trial.seed, self._digests[names]])
