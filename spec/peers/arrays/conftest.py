"""A Lua state with an executor, and DLPack's Python protocol over gpumem's pointers."""

import ctypes

import lupa
import pytest

with lupa.allow_lua_module_loading():
    from lupa import lua54

NAME, USED_NAME = b"dltensor_versioned", b"used_dltensor_versioned"


def python_function(name, result, *parameters):
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


new_capsule = python_function(
    "PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)
get_pointer = python_function(
    "PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
)
set_name = python_function("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)


class Exported:
    """Storage on the host, for a from_dlpack."""

    def __init__(self, state, storage):
        self.state, self.storage = state, storage

    def __dlpack_device__(self):
        return (1, 0)

    def __dlpack__(self, **_):
        address = self.state.run('return ("%p"):format(assert((...):dlpack()))', self.storage)
        return new_capsule(int(address, 16), NAME, None)


class State:
    def __init__(self, device):
        self.device = device
        self.run = lua54.LuaRuntime(encoding="latin-1").execute
        self.run(
            """gpumem, npy = require "gpumem", require "gpumem.npy"
            -- Under gpumem exec, the device "sim" is the stand-in GPU.
            device = assert(... == "sim" and gpumem.simulator() or gpumem.device(...))
            exec = assert(gpumem.executor(device))""",
            device,
        )

    def give(self, storage):
        return Exported(self, storage)

    def take(self, array):
        capsule = array.__dlpack__(max_version=(1, 0))
        storage = self.run("return assert(exec:from_dlpack(...))", get_pointer(capsule, NAME))
        set_name(capsule, USED_NAME)
        return storage


@pytest.fixture
def new_state():
    State("cuda")  # Every peer loads the stand-in driver.
    return State


@pytest.fixture(params=["cpu", "sim"])
def lua(request, new_state):
    state = new_state(request.param)
    yield state
    assert state.run("return #device:findings()") == 0
