"""What a Python side gives to serve.py."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass

now = time.process_time if "GPUMEM_BENCH_CPU_TIME" in os.environ else time.perf_counter


class MissingError(Exception):
    """The peer cannot run on this machine."""


@dataclass
class Work:
    version: str
    run: Callable
    restore: Callable = lambda: None  # puts the inputs back, outside the time
    timer: Callable | None = None  # in place of the host's clock
    result: object = None

    def time(self):
        self.result = None
        self.restore()
        if self.timer:
            self.result, seconds = self.timer(self.run)
            return seconds
        start = now()
        self.result = self.run()
        return now() - start
