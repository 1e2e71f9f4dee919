-- Picks the operations of `churn` at random.
--
-- With fixed odds every stream soon waits for every other, and a missing wait goes unseen. So the
-- odds are drawn anew every so often, and some periods have no waits or no sharing at all.

local params = require "gpumem.builtin.support.params"
local workbench = require "gpumem.builtin.support.workbench"

local SPELL = 100 -- operations

---@param weights { [1]: string, [2]: integer }[]
---@return string[]
local function weighted(weights)
  local names = {}
  for _, weight in ipairs(weights) do
    for _ = 1, weight[2] do
      table.insert(names, weight[1])
    end
  end
  return names
end

-- What happens to a slot that has a block.
local MIXES = {
  weighted { { "free", 3 }, { "fill", 1 } },
  weighted { { "free", 4 }, { "fill", 3 }, { "copy", 3 } },
  weighted {
    { "free", 40 }, { "fill", 20 }, { "copy", 15 }, { "check", 15 }, { "count", 3 },
    { "delay", 2 }, { "replace_stream", 2 }, { "reap", 2 }, { "trim", 1 },
  },
}

-- How often work goes to any stream, and not to the block's own.
local SHARING = { 0, 0, 0.1, 1 }

-- How often a size is uniform, and so large: pages move only at the limit.
local LARGE = { 0, 0.1, 0.5, 1 }

---@generic T
---@param list T[]
---@return T
local function any(list)
  return list[math.random(#list)]
end

---@param run gpumem.Run
---@param blocks table<integer, gpumem.Block> By slot, kept up to date by the caller.
---@return fun(): gpumem.churn.Operation
return function(run, blocks)
  local given, largest = run.params, params.size(run, "largest")
  local count, homes, newest = 0, {}, nil
  local mix, sharing, large
  return function()
    if count % SPELL == 0 then
      mix, sharing, large = any(MIXES), any(SHARING), any(LARGE)
    end
    count = count + 1
    -- Most blocks are written at once, when their memory's last owner may not be done with it.
    local is_first_use = blocks[newest] and math.random(8) > 1
    local slot = is_first_use and newest or math.random(given.slots)
    local operation = { slot = slot, other = math.random(given.slots), byte = math.random(255) }
    if blocks[slot] then
      operation.name, newest = is_first_use and "fill" or any(mix), nil
      operation.stream = math.random() < sharing and math.random(given.streams) or homes[slot]
    else
      operation.name, newest = "allocate", slot
      operation.bytes = (math.random() < large and math.random or workbench.random_size)(largest)
      operation.stream = math.random(given.streams)
      homes[slot] = operation.stream
    end
    return operation
  end
end
