"""The program behind `sparseggm` and `python -m sparseggm`."""

import atexit
import gc

from sparseggm.cli import main


def run() -> None:
    # Searching the libraries' objects for garbage, as they load and again at exit, is a quarter of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    main()


if __name__ == "__main__":
    run()
