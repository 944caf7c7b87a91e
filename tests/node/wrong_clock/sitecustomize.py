"""Puts the date of a Python program off by the seconds in the file that WRONG_CLOCK names. A test may change them."""

import os
import time
from pathlib import Path

_true_time = time.time


def _wrong_time():
    return _true_time() + float(Path(os.environ["WRONG_CLOCK"]).read_text())


time.time, time.time_ns = _wrong_time, lambda: round(_wrong_time() * 1e9)
