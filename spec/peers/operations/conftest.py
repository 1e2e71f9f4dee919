"""Makes sure that tinygrad computes on its CUDA device, with the renderer that DEV names."""

import os

import pytest
import samples
from tinygrad import Device

RENDERERS = {
    "CUDA:CUDA": ("CUDARenderer", "NVRTCCompiler"),
    "CUDA:PTX": ("PTXRenderer", "PTXCompiler"),
}


@pytest.fixture(scope="session", autouse=True)
def _chosen_renderer():
    device = Device.default
    assert device.device == "CUDA"
    in_use = type(device.renderer).__name__, type(device.compiler).__name__
    assert in_use == RENDERERS[os.environ["DEV"]]


@pytest.fixture(autouse=True)
def _own_inputs(request):
    """A test gets the same inputs whichever others run."""
    samples.reseed(request.node.name)
