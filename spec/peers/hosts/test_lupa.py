"""gpumem inside lupa, which embeds a Lua 5.4 of its own in Python."""

from concurrent.futures import ThreadPoolExecutor

import lupa
import numpy as np
import pytest
from cuda.bindings import driver

# A C module finds Lua's functions only if they were loaded as global symbols.
with lupa.allow_lua_module_loading():
    from lupa import lua54

SILU = """
local name, bytes = ...
local gpumem = require "gpumem"
local device = assert(gpumem.device(name))
local exec <close> = assert(gpumem.executor(device))
local result = assert(assert(exec:silu(assert(exec:upload(bytes)))):read_bytes())
assert(#device:findings() == 0)
return result
"""


def new_runtime():
    return lua54.LuaRuntime(encoding=None)


def assert_is_silu(result, samples):
    expected = samples / (1 + np.exp(-samples.astype(np.float64)))
    np.testing.assert_allclose(np.frombuffer(result, np.float32), expected, rtol=1e-5, atol=1e-6)


def samples_for(seed):
    return np.random.default_rng(seed).standard_normal(1000, np.float32)


@pytest.fixture
def lua():
    runtime = new_runtime()
    runtime.execute('gpumem = require "gpumem"; device = assert(gpumem.device "cuda")')
    return runtime


@pytest.mark.usefixtures("lua")
@pytest.mark.parametrize("device", [b"cpu", b"sim", b"cuda"])
def test_runs_in_several_states_on_several_threads(device):
    def run(seed):
        samples = samples_for(seed)
        assert_is_silu(new_runtime().execute(SILU, device, samples.tobytes()), samples)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(run, range(8)))


def test_starts_a_thread(lua):
    outcome = lua.execute("""
        local thread = gpumem.thread(function(shared) return shared:info().backend end, device)
        return thread:join()""")
    assert outcome == (True, b"cuda")


def test_a_worker_is_a_lua_process_that_survives_a_crash(lua):
    program, kind, passed = lua.execute("""
        local worker <close> = assert(gpumem.worker())
        local _, program = assert(worker:call(function() return io.lines("/proc/self/comm")() end))
        local _, _, kind = worker:call(function() os.exit(3) end)
        local _, passed = assert(worker:call(function()
          return require("gpumem.scenario").run("cross_stream").passed
        end))
        return program, kind, passed""")
    assert (program, kind, passed) == (b"lua5.4", b"Crashed", True)


def test_a_sink_calls_python(lua):
    seen = []
    lua.execute(
        """
        local note, R = ..., gpumem.resource
        local sink = gpumem.sink.callback(function(record) note(record.action, record.bytes) end)
        assert(assert(R.logging(R.pool(device), sink):allocate(100)):free())""",
        lambda *record: seen.append(record),
    )
    assert seen == [(b"allocate", 100), (b"deallocate", 100)]


def test_a_script_works_on_memory_that_python_allocated(lua):
    def call(function, *arguments):
        status, *results = function(*arguments)
        assert status == 0
        return results[0] if results else None

    samples = samples_for(0)
    call(driver.cuCtxSetCurrent, call(driver.cuDevicePrimaryCtxRetain, 0))
    pointer = call(driver.cuMemAlloc, samples.nbytes)
    call(driver.cuMemcpyHtoD, pointer, samples, samples.nbytes)
    call(driver.cuCtxSynchronize)
    result = lua.execute(
        """
        local exec <close> = assert(gpumem.executor(device))
        local block <close> = assert(device:wrap(...))
        local input <close> = assert(exec:adopt(block))
        return assert(exec:silu(input):read_bytes())""",
        int(pointer),
        samples.nbytes,
    )
    call(driver.cuMemFree, pointer)
    assert_is_silu(result, samples)
