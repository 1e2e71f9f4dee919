"""DLPack between gpumem, NumPy and PyTorch."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from lupa.lua54 import LuaError

DTYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "u8": torch.uint8,
    "u16": torch.uint16,
    "u32": torch.uint32,
    "u64": torch.uint64,
}


@pytest.mark.parametrize("name", DTYPES)
def test_tensors_cross_both_ways(lua, name):
    tensor = torch.arange(30).reshape(5, 2, 3).to(DTYPES[name])[1:]
    x = lua.take(tensor)
    assert x.dtype == name
    y = lua.give(lua.run("return assert(exec:permute(..., { 3, 1, 2 }))", x))
    result = torch.from_dlpack(y)
    assert (result.dtype, result.tolist()) == (tensor.dtype, tensor.permute(2, 0, 1).tolist())
    if name != "bf16":
        array = np.from_dlpack(y)
        np.testing.assert_array_equal(array, result.numpy(), strict=True)
        assert lua.take(array).dtype == name


@pytest.mark.parametrize("array", [np.array(2.5), np.ones((0, 3)), np.array([True, False])])
def test_takes_scalars_and_empty_and_boolean_arrays(lua, array):
    np.testing.assert_array_equal(np.from_dlpack(lua.give(lua.take(array))), array)


@pytest.mark.parametrize("zeros", [np.zeros, torch.zeros])
def test_an_import_shares_memory_and_keeps_it_alive(lua, zeros):
    array = zeros(3)
    x = lua.take(array)
    lua.run("assert((...):fill(2) and exec:synchronize())", x)
    assert array.tolist() == [2, 2, 2]
    array[1] = 5
    alive = weakref.ref(array)
    del array
    assert lua.run("return (...):get(2)", x) == 5
    lua.run("(...):close()", x)
    assert alive() is None


def test_an_export_shares_memory_or_is_read_only(lua):
    x = lua.run("return exec:upload { 1, 2 }")
    array = np.from_dlpack(lua.give(x))
    assert array.flags.writeable == (lua.device == "cpu")
    if array.flags.writeable:
        array[0] = 7
        torch.from_dlpack(lua.give(x))[1] = 8
        assert lua.run("return table.unpack((...):read())", x) == (7, 8)


def test_a_write_to_a_simulators_copy_is_a_finding(new_state):
    lua = new_state("sim")
    lua.run("device = gpumem.simulator(); exec = gpumem.executor(device)")
    torch.from_dlpack(lua.give(lua.run("return exec:upload { 1, 2 }"))).zero_()
    assert lua.run("return device:findings()[1].kind") == "AccessMisuse"


@pytest.mark.parametrize("consume", [np.from_dlpack, torch.from_dlpack])
def test_an_export_ends_on_another_thread_or_after_its_state(new_state, consume):
    lua = new_state("cpu")
    x = lua.run("return exec:upload { 1, 2 }")
    held = [consume(lua.give(x)), consume(lua.give(x))]
    assert lua.run("return (...):owner_count()", x) == 3
    with ThreadPoolExecutor(1) as thread:
        thread.submit(held.__delitem__, 0).result()
        assert lua.run("return (...):owner_count()", x) == 2
        del lua, x
        gc.collect()
        assert held[0].tolist() == [1, 2]
        thread.submit(held.clear).result()


def test_refuses_a_tensor_and_leaves_it_to_its_owner(lua, new_state):
    for state, make, cause in [
        (lua, lambda: np.ones((2, 3)).T, "strided"),
        (lua, lambda: np.ones(4)[::-1], "strided"),
        (lua, lambda: torch.ones(1).expand(3), "strided"),
        (lua, lambda: np.ones(2, np.complex64), "no dtype"),
        (new_state("cuda"), lambda: np.ones(2), "another device's"),
    ]:
        array = make()
        with pytest.raises(LuaError, match=cause):
            state.take(array)
        alive = weakref.ref(array)
        del array
        gc.collect(0)
        assert alive() is None


def test_does_not_write_a_read_only_array(lua):
    x = lua.take(np.frombuffer(b"ab", np.uint8))
    assert "read-only" in lua.run("return (...):fill(0)", x)[1]
    assert lua.run("return (...):read_bytes()", x) == "ab"
