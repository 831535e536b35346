"""One run of a study: draw a truth and data, fit one estimator, and score it."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from zlib import crc32

import numpy as np
from sklearn.base import clone

from sparseggm.estimators.course import TimeCourseModel
from sparseggm.metrics import edge_recovery, kl_divergence, transition_kl
from sparseggm.runtime.threads import one_thread
from sparseggm.simulate import DynamicTruth, GroundTruth, StationaryTruth

Truth = GroundTruth | DynamicTruth
TruthSource = Truth | Callable[..., Truth]


@dataclass(frozen=True)
class Trial:
    """Its seeds depend on its labels alone: not on the workers, nor on what else the study holds."""

    truth_name: str
    source: TruthSource
    n: int
    estimator_name: str
    estimator: Any
    repeat: int
    seed: int

    @property
    def labels(self) -> dict[str, Any]:
        return {"truth": self.truth_name, "n": self.n, "estimator": self.estimator_name, "repeat": self.repeat}

    def _seed(self, *keys: int) -> int:
        sequence = np.random.SeedSequence([self.seed, crc32(str(self.truth_name).encode()), self.repeat, *keys])
        return int(sequence.generate_state(1)[0])

    def truth(self) -> Truth:
        """The same for every sample size and estimator of a repeat."""
        return self.source(random_state=self._seed(1)) if callable(self.source) else self.source

    def run(self) -> dict[str, Any]:
        """The row of results. A failure is a row too, with its reason under "error"."""
        row, started = self.labels, time.perf_counter()
        with one_thread, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                truth, model = self.truth(), self._fresh_estimator()
                data = truth.draw(self.n, self._seed(2, self.n))
                started = time.perf_counter()
                model.fit(data if isinstance(model, TimeCourseModel) else data.reshape(self.n, -1))
                row["seconds"] = time.perf_counter() - started
                # A pipeline's last step, or a search's winner, holds the matrix.
                model = getattr(model, "best_estimator_", model)
                model = model[-1] if hasattr(model, "steps") else model
                precision = model.get_precision() if hasattr(model, "get_precision") else model.precision_
                row |= edge_recovery(truth, model if hasattr(model, "network_") else precision)
                if isinstance(truth, StationaryTruth) and hasattr(model, "coefficients_"):
                    row["transition_kl"] = transition_kl(truth, model)
                row |= {
                    "kl": kl_divergence(truth.precision, precision),
                    "alpha": float(getattr(model, "alpha_", np.nan)),
                }
            except Exception as error:
                row = {"seconds": time.perf_counter() - started, **row, "error": f"{type(error).__name__}: {error}"}
        return row | ({"warning": str(caught[0].message)} if caught else {})

    def _fresh_estimator(self) -> Any:
        model = clone(self.estimator)
        unseeded = [
            name for name, value in model.get_params().items() if name.endswith("random_state") and value is None
        ]
        model.set_params(**dict.fromkeys(unseeded, self._seed(3, self.n)))
        # The data come as an array, which has no columns to name.
        return (
            model.set_params(time=None, replicate=None, segment=None) if isinstance(model, TimeCourseModel) else model
        )
