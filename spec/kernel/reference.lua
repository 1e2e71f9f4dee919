-- Runs a program of spec/kernel/programs on a device, and its plain C twin on the host, on the same
-- seeded input.
--
-- A program has `name`, that of both its kernel and its C function; `does`, which ends a sentence;
-- `cuda` and `c`, their sources; `shape`; and `arguments`. Floats may differ by `tolerance` times
-- the greater of 1 and the expected magnitude, and otherwise must be equal. With `any_order`, each
-- output is sorted first.

local assert = require "luassert"
local gpumem = require "gpumem"
local support = require "spec.support"

local reference = {}

local FORMATS = {
  i8 = "i1", i16 = "i2", i32 = "i4", i64 = "i8",
  u8 = "I1", u16 = "I2", u32 = "I4", u64 = "I8",
  f32 = "f", f64 = "d",
}

function reference.number(dtype, value)
  return { entry = dtype, value = value }
end

-- `make(index)` gives each element, from 0.
function reference.input(dtype, count, make)
  return { entry = "in", dtype = dtype, count = count, make = make }
end

function reference.update(dtype, count, make)
  return { entry = "inout", dtype = dtype, count = count, make = make }
end

-- On the device it starts uninitialized, so the simulator sees an element that is not written.
function reference.output(dtype, count)
  return { entry = "out", dtype = dtype, count = count }
end

-- What a kernel leaves here is not compared.
function reference.scratch(dtype, count)
  return { entry = "out", dtype = dtype, count = count, is_scratch = true }
end

function reference.reals(least, most)
  return function() return least + (most - least) * math.random() end
end

function reference.integers(least, most)
  return function() return math.random(least, most) end
end

function reference.all(value)
  return function() return value end
end

local function bytes_of(buffer)
  return buffer.count * string.packsize(FORMATS[buffer.dtype])
end

local function make_contents(arguments)
  math.randomseed(1)
  local contents = {}
  for position, argument in ipairs(arguments) do
    local parts = {}
    for index = 1, argument.make and argument.count or 0 do
      parts[index] = string.pack(FORMATS[argument.dtype], argument.make(index - 1))
    end
    contents[position] = table.concat(parts)
  end
  return contents
end

local function is_result(argument)
  return argument.entry == "inout" or argument.entry == "out" and not argument.is_scratch
end

local C_PROGRAM = [[
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

%s

static void *take(size_t bytes, size_t given) {
  void *buffer = calloc(1, bytes);
  if (buffer == NULL || fread(buffer, 1, given, stdin) != given) exit(1);
  return buffer;
}

int main(void) {
%s
}
]]

local function c_source(program, contents)
  local statements, values, writes = {}, {}, {}
  for position, argument in ipairs(program.arguments) do
    if argument.count then
      local name, bytes = "buffer" .. position, bytes_of(argument)
      values[position] = name
      statements[#statements + 1] =
        ("void *%s = take(%d, %d);"):format(name, bytes, #contents[position])
      if is_result(argument) then
        table.insert(writes, ("fwrite(%s, 1, %d, stdout);"):format(name, bytes))
      end
    else
      values[position] = ("%q"):format(argument.value)
    end
  end
  table.insert(statements, ("%s(%s);"):format(program.name, table.concat(values, ", ")))
  table.move(writes, 1, #writes, #statements + 1, statements)
  return C_PROGRAM:format(program.c, table.concat(statements, "\n"))
end

-- Each of these gives the bytes of all the results, end to end.

local function run_on_host(program, contents)
  local source = support.temp_file("reference.c", c_source(program, contents))
  local input = support.temp_file("input", table.concat(contents))
  local binary = support.temp_path("reference")
  local run = support.shell(("%s && %s <%s"):format(
    support.command("cc", "-std=gnu11", "-ffp-contract=off", source, "-o", binary, "-lm"),
    support.quote(binary), support.quote(input)))
  assert.equal(0, run.status, run.stderr)
  return run.stdout
end

local function run_on_device(device, program, contents)
  local module <close> = assert(device:compile(program.cuda))
  local stream <close> = assert(device:stream())
  local pool <close> = assert(gpumem.resource.pool(device))
  local signature, values = {}, {}
  for position, argument in ipairs(program.arguments) do
    signature[position], values[position] = argument.entry, argument.value
    if argument.count then
      values[position] = assert(pool:allocate(bytes_of(argument), stream, "argument " .. position))
      assert(stream:write(values[position], contents[position]))
    end
  end
  local kernel <close> = assert(module:kernel(program.name, signature))
  assert(stream:launch(kernel, program.shape, table.unpack(values)))
  local outputs = {}
  for position, argument in ipairs(program.arguments) do
    if argument.count then
      local block <close> = values[position]
      outputs[#outputs + 1] = is_result(argument) and assert(block:read()) or nil
    end
  end
  return table.concat(outputs)
end

local function elements(program, buffer, bytes, start)
  local list = {}
  for index = 1, buffer.count do
    list[index], start = string.unpack(FORMATS[buffer.dtype], bytes, start)
  end
  if program.any_order then
    table.sort(list)
  end
  return list
end

local function agree(expected, actual, tolerance)
  return expected == actual or math.type(expected) == "float"
    and math.abs(expected - actual) <= tolerance * math.max(1, math.abs(expected))
end

function reference.check(device, program)
  local contents = make_contents(program.arguments)
  local on_host = run_on_host(program, contents)
  local on_device = run_on_device(device, program, contents)
  assert.same({}, device:findings())
  assert.equal(#on_host, #on_device)
  assert.matches("[^\0]", on_host)
  local start = 1
  for position, argument in ipairs(program.arguments) do
    if is_result(argument) then
      local actual = elements(program, argument, on_device, start)
      for index, expected in ipairs(elements(program, argument, on_host, start)) do
        if not agree(expected, actual[index], program.tolerance or 0) then
          assert.equal(expected, actual[index],
            ("argument %d, element %d"):format(position, index - 1))
        end
      end
      start = start + bytes_of(argument)
    end
  end
end

return reference
