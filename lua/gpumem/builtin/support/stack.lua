-- The `resource` parameter of the built-in scenarios: a stack of resources, such as "guard/async".
--
-- A stack is kept as Lua source, so that a script that repeats a failure builds the very same one.

local gpumem = require "gpumem"

local LEAVES = {
  direct = "gpumem.resource.direct(device)",
  async = "gpumem.resource.async(device)",
  pool = "gpumem.resource.pool(device, { limit = LIMIT })",
}

local ADAPTORS = {
  budget = "gpumem.resource.budget(memory, LIMIT)",
  logging = "gpumem.resource.logging(memory, gpumem.sink.ring(64))",
  guard = "gpumem.resource.guard(memory)",
  faulty = "gpumem.resource.faulty(memory, { every = 7 })",
}

local stack = {}

---@param run gpumem.Run
---@return string leaf
---@return string[] adaptors From the bottom up.
local function parse(run)
  local name, words = run.params.resource, {}
  for word in name:gmatch("[^/]*") do
    table.insert(words, 1, word)
  end
  local leaf = LEAVES[words[1]] and table.remove(words, 1) or "pool"
  for _, word in ipairs(words) do
    if not ADAPTORS[word] then
      run:refuse(("parameter 'resource' cannot be '%s'; use pool, async or direct, or put any of "
        .. "budget, logging, guard and faulty on top, as in guard/async"):format(name))
    end
  end
  return leaf, words
end

---The expressions that build a stack, from the bottom up; in each, `memory` is the one before.
---One layer holds it to `limit`, so that a scenario leaves the rest of a shared card alone.
---@param run gpumem.Run
---@param limit integer
---@return string[] layers
---@return string leaf
function stack.layers(run, limit)
  local leaf, adaptors = parse(run)
  local layers = { LEAVES[leaf] }
  if run.params.resource:find("budget") then
    layers[1] = layers[1]:gsub(", { limit = LIMIT }", "")
  elseif leaf ~= "pool" then
    layers[2] = ADAPTORS.budget
  end
  for _, adaptor in ipairs(adaptors) do
    table.insert(layers, ADAPTORS[adaptor])
  end
  for i, layer in ipairs(layers) do
    layers[i] = layer:gsub("LIMIT", limit)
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
    local names = { gpumem = gpumem, device = device, memory = inner }
    memory = assert(assert(load("return " .. layer, "=resource", "t", names))())
  end
  return memory
end

return stack
