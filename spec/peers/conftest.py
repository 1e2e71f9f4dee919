"""Makes sure that the driver under every peer is the stand-in, and no other."""

import os
from pathlib import Path

import pytest


def loaded_drivers():
    mappings = Path("/proc/self/maps").read_text().splitlines()
    paths = {Path(line.split(maxsplit=5)[-1]) for line in mappings}
    return {path for path in paths if path.name.startswith("libcuda.so")}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    result = yield
    assert loaded_drivers() == {Path(os.environ["GPUMEM_STANDIN"]).resolve()}
    return result
