--- Built-in operations, pruning and plans, on the device that `with.device` names.
local gpumem = require "gpumem"
local support = require "bench_support"

local M = {}

local function new_executor(with)
  return (assert(gpumem.executor(assert(gpumem.device(with.device)))))
end

local function upload(exec, shape, seed)
  local count = 1
  for _, extent in ipairs(shape) do
    count = count * extent
  end
  local storage = assert(exec:upload(support.floats(count, seed), { shape = shape }))
  collectgarbage()
  return storage
end

--- The seconds for `submit` and all the work that it queues, from an idle device. A GPU is timed
--- between events on the executor's stream, over `with.repeats` calls that keep its queue full.
--- Work that cannot be repeated is queued during a delay, so that the GPU never waits for the host.
local function timed(exec, with, submit)
  assert(exec:synchronize())
  if with.device ~= "cuda" then
    local start = support.now()
    submit()
    assert(exec:synchronize())
    return support.now() - start
  end
  local repeats = with.repeats or 1
  if with.head_start_ms then
    assert(exec.stream:delay(with.head_start_ms))
  end
  local start <close> = assert(exec.stream:record { timing = true })
  for _ = 1, repeats do
    submit()
  end
  local finish <close> = assert(exec.stream:record { timing = true })
  assert(finish:synchronize())
  return assert(finish:elapsed_since(start)) / 1000 / repeats
end

--- As a plan, so that the output is allocated once, as with torch's `out=`.
local function planned(exec, with, operation)
  local plan, output = assert(exec:capture(operation))
  local function submit()
    assert(plan:submit()):close()
  end
  return {
    time = function() return timed(exec, with, submit) end,
    result = function() return (assert(assert(exec:cast(output, "f32")):read_bytes())) end,
  }
end

function M.silu(with)
  local exec = new_executor(with)
  local x = upload(exec, { with.elements }, 1)
  return planned(exec, with, function() return exec:silu(x) end)
end

--- With `key_heads` it is a decode step: one query for each head, and a cache of `length` keys.
function M.attention(with)
  local exec = new_executor(with)
  local function input(heads, length, seed)
    local floats <close> = upload(exec, { heads, length, with.width }, seed)
    return assert(exec:cast(floats, with.dtype or "f32"))
  end
  local q = input(with.heads, with.key_heads and 1 or with.length, 1)
  local k = input(with.key_heads or with.heads, with.length, 2)
  local v = input(with.key_heads or with.heads, with.length, 3)
  return planned(exec, with, function() return exec:flash_attention(q, k, v, { causal = true }) end)
end

function M.copy(with)
  local exec = new_executor(with)
  local count = with.elements or with.rows * with.columns
  local from = assert(upload(exec, { count }, 1):block())
  local to = assert(exec.resource:allocate(from.bytes, exec.stream))
  local function submit()
    assert(exec.stream:copy(to, from))
  end
  return { time = function() return timed(exec, with, submit) end }
end

local function calibration_for(exec, with)
  local width = with.columns
  if with.method == "sparse_gpt" then
    local gram = support.gram(support.floats(width * width, 2), width)
    return { gram = assert(exec:upload(gram, { shape = { width, width } })) }
  elseif with.method == "wanda" then
    local floats, squares = support.floats(width, 2), {}
    for i = 1, width do
      squares[i] = string.unpack("f", floats, 4 * i - 3) ^ 2 + 0.25
    end
    return { gram_diagonal = assert(exec:upload(squares)) }
  end
  return {}
end

--- The whole of `prune.layer`: its checks of the weights and its measurements too.
function M.prune(with)
  local prune = require "gpumem.prune"
  local exec = new_executor(with)
  local config = prune.config { method = with.method, pattern = with.pattern }
  local calibration = calibration_for(exec, with)
  local dense = support.floats(with.rows * with.columns, 1)
  local weights = assert(exec:upload(dense, { shape = { with.rows, with.columns } }))
  local report, message, kind = prune.layer(exec, weights, config, calibration)
  if kind == "Unsupported" then
    return nil, message
  end
  local work = { report = assert(report, message) }

  function work.time()
    assert(weights:write(dense))
    return timed(exec, with, function() assert(prune.layer(exec, weights, config, calibration)) end)
  end

  function work.result()
    return (assert(weights:read_bytes()))
  end
  return work
end

--- The one step of `prune.layer` that writes: like a copy, it reads and writes each weight once.
function M.two_of_four_kernel(with)
  local step = (gpumem._internal --[[@as table]]).prune.step
  local exec = new_executor(with)
  local dense = support.floats(with.rows * with.columns, 1)
  local weights = assert(exec:upload(dense, { shape = { with.rows, with.columns } }))
  local function time()
    assert(weights:write(dense))
    local plan <close>, tally = assert(exec:capture(function()
      return step(exec, "runs", weights, nil, 2, nil, 4)
    end))
    local seconds = timed(exec, with, function() assert(plan:submit()):close() end)
    local cleared = assert(tally:read())[3]
    assert(cleared == with.rows * with.columns // 2, "the kernel did not prune half")
    return seconds
  end
  return { time = time }
end

--- A chain of SiLUs on four floats, so that nearly all the time is gpumem's own. `prepare` is given
--- a function that issues the chain, and gives one that gets it submitted.
local function chain(with, prepare)
  local exec = new_executor(with)
  local x = assert(exec:upload { 50, 60, 70, 80 })
  local function issue()
    local y = assert(exec:silu(x))
    for _ = 2, with.operations do
      local previous <close> = y
      y = assert(exec:silu(previous))
    end
    return y
  end
  local submit = prepare(exec, issue)
  local output ---@type any
  local function submit_all()
    for _ = 1, with.times do
      output = submit(output)
    end
  end
  return {
    units = with.operations,
    time = function() return timed(exec, with, submit_all) / with.times end,
    result = function() return (assert(output:read_bytes())) end,
  }
end

function M.plan(with)
  return chain(with, function(exec, issue)
    local plan, output = assert(exec:capture(issue))
    return function()
      assert(plan:submit()):close()
      return output
    end
  end)
end

function M.calls(with)
  return chain(with, function(exec, issue)
    return function(last_output)
      local _ <close> = last_output
      local output = issue()
      assert(exec:flush()):close()
      return output
    end
  end)
end

return M
