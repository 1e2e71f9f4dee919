-- Poisons the context with a real fault, and shows what each call gives before, during and after.
--
-- A GPU is not expected to recover inside the process, but either answer passes. To see the other,
-- set `recoverable`, which runs on a simulator that does.

local gpumem = require "gpumem"
local scope = require "gpumem.internal.scope"

local INPUT = { 0.5, -0.5, 1, -1 }

---@type table<string, boolean> Messages that have been logged in full.
local said = {}

---Logs a call's result, and asserts that it is "ok", or a failure of the kind that is expected.
---@generic T
---@param run gpumem.Run
---@param what string
---@param expected "ok"|gpumem.Kind
---@param value T?
---@param message? string
---@param kind? gpumem.Kind
---@return T
local function step(run, what, expected, value, message, kind)
  local shown = value and "ok" or said[message] and kind .. ", as above" or message
  said[message or ""] = true
  run:log(("%-22s %s"):format(what, shown))
  if (value and "ok" or kind) ~= expected then
    error(("%s: expected %s, but got %s"):format(what, expected, value and "ok" or message), 2)
  end
  return value
end

---@param run gpumem.Run
---@param device gpumem.Device
---@param expected string
local function check_health(run, device, expected)
  local health, cause = device:health()
  run:log(("%-22s %s"):format("health", health or cause))
  assert(health == expected, cause or ("the device should be " .. expected))
end

---@param run gpumem.Run
---@param device gpumem.Device
---@param health string
---@param waiting integer How many of each the pools should hold, at least.
local function check_pools(run, device, health, waiting)
  local pools = device:pools()
  run:log(("%-22s %s"):format("sentinel", pools.sentinel))
  run:log(("%-22s contexts %d, streams %d"):format("pools", pools.contexts, pools.streams))
  assert(pools.sentinel == health, "the sentinel should be " .. health)
  assert(math.min(pools.contexts, 1) == waiting and math.min(pools.streams, 1) == waiting,
    "wrong counter: only healthy handles should wait in the pools")
end

---@param run gpumem.Run
---@param exec gpumem.Executor
---@param expected "ok"|"Poisoned"
local function sync_and_allocate(run, exec, expected)
  step(run, "context sync", expected, exec.device:synchronize())
  step(run, "stream sync", expected, exec.stream:synchronize())
  local _ <close> = step(run, "allocation", expected, exec.resource:allocate(1024, exec.stream))
end

---Also runs in the worker, so it has no upvalues.
---@param exec gpumem.Executor|string An executor, or the name of a device to make one on.
---@param input number[]
---@return number[]
local function silu(exec, input)
  if type(exec) == "string" then
    local module = require "gpumem"
    exec = assert(module.executor(assert(module.device(exec))))
  end
  local x <close> = assert(exec:upload(input))
  local y <close> = assert(exec:silu(x))
  return assert(y:read())
end

---@param run gpumem.Run
---@param output number[]
local function check_silu(run, output)
  run:log(("%-22s %.4f %.4f %.4f %.4f"):format("SiLU", table.unpack(output)))
  for i, x in ipairs(INPUT) do
    assert(math.abs(output[i] - x / (1 + math.exp(-x))) < 1e-5, "wrong contents from SiLU")
  end
end

---@param run gpumem.Run
---@param exec gpumem.Executor
local function attend(run, exec)
  local values = {}
  for i = 1, 4 * 32 do
    values[i] = (i - 1) % 32
  end
  local qkv <close> = assert(exec:upload(values, { shape = { 4, 32 } }))
  local output <close> = assert(exec:flash_attention(qkv, qkv, qkv))
  -- The rows are alike, so any weighted mean of them is that row again.
  for i, value in ipairs(step(run, "attention at 4 x 32", "ok", output:read())) do
    assert(math.abs(value - values[i]) < 1e-3, "wrong contents from attention")
  end
end

---Gives whether the device works again.
---@param run gpumem.Run
---@param device gpumem.Device
---@return boolean
local function try_again(run, device)
  local exec <close>, message, kind = gpumem.executor(device)
  step(run, "executor", exec and "ok" or "Poisoned", exec, message, kind)
  check_health(run, device, exec and "healthy" or "poisoned")
  local expected = exec and "ok" or "Poisoned"
  local _ <close> = step(run, "stream", expected, device:stream())
  local memory <close> = assert(gpumem.resource.direct(device))
  local _ <close> = step(run, "allocation", expected, memory:allocate(1024))
  if exec then
    check_silu(run, silu(exec, INPUT))
  else
    run:log(("%-22s %s"):format("SiLU", "cannot run without an executor"))
  end
  return exec ~= nil
end

---@param run gpumem.Run
local function poison_lifecycle(run)
  local fault, device = run.params.fault, run.device
  if fault ~= "illegal_address" and fault ~= "misaligned" and fault ~= "trap" then
    run:refuse(("parameter 'fault' cannot be '%s'; use illegal_address, misaligned or trap")
      :format(fault))
  end
  if run.params.recoverable then
    device = assert(gpumem.simulator { seed = run.seed, recoverable = true })
  end
  local info = assert(device:info())
  local memory <close> = run:watch(assert(gpumem.resource.pool(device)))

  run:phase("1. a healthy baseline")
  local first <close> = step(run, "executor", "ok", gpumem.executor(device, { resource = memory }))
  sync_and_allocate(run, first, "ok")
  step(run, "close", "ok", first:close())

  run:phase("2. the sentinel and the pools")
  check_pools(run, device, "healthy", 1)

  run:phase("3. a second executor faults")
  local second <close> = step(run, "executor", "ok", gpumem.executor(device, { resource = memory }))
  attend(run, second)
  -- The fault is deliberate, even if an error ends the scenario before a call reports it.
  local _ <close> = scope.on_exit(function()
    local _ = device:health() or device:health()
  end)
  step(run, "a kernel that faults", "ok", second:fault(fault))
  sync_and_allocate(run, second, "Poisoned")
  step(run, "context sync again", "Poisoned", device:synchronize())
  step(run, "stream sync again", "Poisoned", second.stream:synchronize())
  step(run, "close", "ok", second:close())

  run:phase("4. the sentinel and the pools again")
  check_pools(run, device, "poisoned", 0)

  run:phase("5. a third executor")
  local recovered = try_again(run, device)

  run:phase("6. a fourth executor")
  assert(try_again(run, device) or not recovered, "a device that had recovered is poisoned again")
  step(run, "the old resource", "Poisoned", memory:allocate(1024))

  run:phase("7. a fresh worker")
  local worker <close> = assert(gpumem.worker { timeout = 120 })
  local name = info.backend == "cuda" and "cuda:" .. info.ordinal or info.backend
  local ok, output, kind = worker:call(silu, name, INPUT)
  step(run, "call", "ok", ok, output, kind)
  check_silu(run, output)
end

return {
  run = poison_lifecycle,
  params = { fault = "illegal_address", recoverable = false },
  isolate = true,
}
