-- How attention chooses and loads its kernels. Their results are in operations_spec.lua.

local gpumem = require "gpumem"
local hooks = require "gpumem_spec_hooks"

-- With one key, the result is its value. The widest kernel must opt in to its shared memory.
local function attend(exec, x)
  local output <close>, message = exec:flash_attention(x, x, x)
  if not output then
    return nil, message
  end
  return output:read()
end

local function on_new_simulator(dtype, work)
  local sim = assert(gpumem.simulator())
  local exec <close> = assert(gpumem.executor(sim))
  local x <close> = assert(exec:storage({ 1, 129 }, dtype))
  assert(x:fill(3))
  assert(exec:synchronize())
  local result = work(sim, exec, x)
  assert(exec:synchronize())
  assert.same({}, sim:findings())
  return result
end

-- Gives how often the first attention of a device makes each driver call.
local function calls_of(dtype)
  return on_new_simulator(dtype, function(sim, exec, x)
    local before, made = sim:calls(), {}
    assert.same(x:read(), attend(exec, x))
    for call, count in pairs(sim:calls()) do
      made[call] = count - (before[call] or 0)
    end
    return made
  end)
end

describe("attention's kernels for tensor cores", function()
  after_each(function()
    hooks.limit_capability()
  end)

  it("run for 16 bits from compute capability 8.0 on", function()
    assert.equal(1, calls_of "f16".cuFuncSetAttribute)
    assert.is_nil(calls_of "f32".cuFuncSetAttribute)
    hooks.limit_capability(75)
    assert.is_nil(calls_of "f16".cuFuncSetAttribute)
  end)

  it("work after any call that loads or launches them has failed", function()
    local calls = calls_of "bf16"
    for _, call in ipairs { "cuDeviceGetAttribute", "cuModuleLoadDataEx", "cuModuleGetFunction",
      "cuFuncGetAttribute", "cuFuncSetAttribute", "cuLaunchKernel" } do
      for after = 0, math.min(calls[call], 3) - 1 do
        on_new_simulator("bf16", function(sim, exec, x)
          local live = exec.resource:stats().live_bytes
          assert(sim:inject { call = call, after = after, error = "INVALID_VALUE" })
          assert.is_nil(attend(exec, x), call)
          assert.same(x:read(), attend(exec, x))
          assert(exec:synchronize())
          assert.equal(live, exec.resource:stats().live_bytes)
        end)
      end
    end
  end)
end)
