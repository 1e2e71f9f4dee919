-- The `resource` parameter of the built-in scenarios: a stack of resources, such as "guard/async".
--
-- A stack is kept as Lua source, so that a script that repeats a failure builds the very same one.

local allocator_file = require "gpumem.allocators.file"
local gpumem = require "gpumem"

local LEAVES = {
  direct = "gpumem.resource.direct(device)",
  async = "gpumem.resource.async(device)",
  pool = "gpumem.resource.pool(device, { limit = LIMIT })",
  torch = "require 'gpumem.allocators.torch'(device)",
}

local ADAPTORS = {
  budget = "gpumem.resource.budget(memory, LIMIT)",
  logging = "gpumem.resource.logging(memory, gpumem.sink.ring(64))",
  guard = "gpumem.resource.guard(memory)",
  faulty = "gpumem.resource.faulty(memory, { every = 7 })",
}

local stack = {}

---Tries one block on a simulator of its own, where the run's injected failures cannot reach.
---@param path string
---@return string? objection Why the file is no allocator.
local function try_file(path)
  local device <close> = assert(gpumem.simulator())
  local _ <close> = allocator_file.audit(device)
  local resource <close>, message = allocator_file.open(path, device)
  if not resource then
    return message
  end
  local block, refusal, kind = resource:allocate(256)
  if block then
    refusal, kind = select(2, block:free())
  end
  if not kind then
    refusal, kind = select(2, resource:trim())
  end
  return kind == "Script" and ("%s: %s"):format(path, refusal) or nil
end

---@param run gpumem.Run
---@return string leaf
---@return string[] adaptors From the bottom up.
local function parse(run)
  local rest, adaptors = run.params.resource, {}
  while ADAPTORS[rest:match("^[^/]*")] do
    table.insert(adaptors, 1, rest:match("^[^/]*"))
    rest = rest:match("/(.*)") or "pool"
  end
  if not LEAVES[rest] and not rest:find("%.lua$") then
    run:refuse(("parameter 'resource' cannot be '%s'; use pool, async, direct, torch or FILE.lua, "
      .. "or put any of budget, logging, guard and faulty on top, as in guard/async")
      :format(run.params.resource))
  elseif not LEAVES[rest] then
    local objection = try_file(rest)
    if objection then
      run:refuse(objection)
    end
  end
  return rest, adaptors
end

---The expressions that build a stack, from the bottom up; in each, `memory` is the one before.
---One layer holds it to `limit`, so that a scenario leaves the rest of a shared card alone.
---@param run gpumem.Run
---@param limit integer
---@return string[] layers
---@return string leaf
function stack.layers(run, limit)
  local leaf, adaptors = parse(run)
  local has_budget = table.concat(adaptors):find("budget")
  local layers = { LEAVES[leaf] or ("require 'gpumem.allocators.file'.open(%q, device%s)")
    :format(leaf, has_budget and "" or ", " .. limit) }
  if has_budget then
    layers[1] = leaf == "pool" and "gpumem.resource.pool(device)" or layers[1]
  elseif LEAVES[leaf] and leaf ~= "pool" then
    layers[2] = ADAPTORS.budget
  end
  for _, adaptor in ipairs(adaptors) do
    table.insert(layers, ADAPTORS[adaptor])
  end
  for i = LEAVES[leaf] and 1 or 2, #layers do
    layers[i] = layers[i]:gsub("LIMIT", limit)
  end
  return layers, leaf
end

---@param layers string[]
---@param device gpumem.Device
---@return gpumem.Resource
function stack.build(layers, device)
  local memory
  for _, layer in ipairs(layers) do
    local inner <close> = memory
    local names =
      setmetatable({ gpumem = gpumem, device = device, memory = inner }, { __index = _G })
    memory = assert(assert(load("return " .. layer, "=resource", "t", names))())
  end
  return memory
end

return stack
