""".npy files and casts, against NumPy's own."""

import io
import itertools

import numpy as np
import pytest
from lupa.lua54 import LuaError

CODES = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
SHAPES = [(), (0,), (5,), (2, 0, 3), (2, 3, 4)]


@pytest.mark.parametrize("code", [*CODES, "b1"])
def test_saves_what_it_loaded_as_numpy_would(lua, tmp_path, code):
    path, rng = tmp_path / "array.npy", np.random.default_rng(0)
    for number, (shape, ends, order) in enumerate(itertools.product(SHAPES, "<>", "CF")):
        array = np.array(rng.integers(0, 100, shape), ends + code, order=order)
        with path.open("wb") as file:
            np.lib.format.write_array(file, array, (number % 3 + 1, 0))
        lua.run("assert(npy.save(..., assert(npy.load(exec, ...))))", str(path))
        expected = io.BytesIO()
        np.save(expected, array.astype("u1" if code == "b1" else code, order="C"))
        assert path.read_bytes() == expected.getvalue()


def test_refuses_objects_records_and_archives(lua, tmp_path):
    path = tmp_path / "array.npy"
    for save, array, cause in [
        (np.save, np.array([{}]), "objects"),
        (np.save, np.zeros(2, "i4,f4"), "structured"),
        (np.savez, np.zeros(2), "npz"),
    ]:
        with path.open("wb") as file:
            save(file, array)
        with pytest.raises(LuaError, match=cause):
            lua.run("assert(npy.load(exec, ...))", str(path))


@pytest.mark.parametrize("source", CODES)
def test_casts_any_bits_as_numpy_does_where_it_defines_them(lua, source):
    rng = np.random.default_rng(1)
    with np.errstate(all="ignore"):
        scaled = (rng.standard_normal(2048) * 2.0 ** rng.integers(-30, 66, 2048)).astype(source)
        array = np.concatenate([np.frombuffer(rng.bytes(8192), source), scaled])
        x = lua.take(array)
        for target in CODES:
            expected = array.astype(target)
            if source[0] == "f" and target[0] != "f":
                limits = np.iinfo(target)
                exact = np.nan_to_num(array.astype("f8")).tolist()
                expected[:] = [min(max(int(value), limits.min), limits.max) for value in exact]
            name = target[0] + str(8 * expected.itemsize)
            y = lua.run("return assert(exec:cast(...))", x, name)
            np.testing.assert_array_equal(np.from_dlpack(lua.give(y)), expected, strict=True)
