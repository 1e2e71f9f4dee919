-- A buddy allocator. A piece is a power of two, and joins its neighbour again when both are free.
-- All streams share the memory, so a request waits for the latest free on each other stream.
--   gpumem replay examples/traces/distilgpt2_train.csv --resource examples/allocators/buddy.lua

local gpumem = require "gpumem"

---@param bytes integer
---@return integer
local function power_of_two(bytes)
  local size = 256
  while size < bytes do
    size = 2 * size
  end
  return size
end

---A node is free, used, or split into two halves.
---@param node table
---@param size integer
---@return table? free The first of that size, after splitting a larger one if need be.
local function find(node, size)
  if node.is_used or node.size < size or node[1] and node.size == size then
    return nil
  elseif not node[1] and node.size == size then
    return node
  end
  for half = node[1] and 3 or 1, 2 do
    local offset = node.offset + (half - 1) * node.size // 2
    node[half] = { block = node.block, offset = offset, size = node.size // 2, parent = node }
  end
  return find(node[1], size) or find(node[2], size)
end

---@param node? table
local function join(node)
  while node and not (node[1].is_used or node[1][1] or node[2].is_used or node[2][1]) do
    node[1], node[2] = nil, nil
    node = node.parent
  end
end

---@param device gpumem.Device
---@param options? { arena: integer? }
---@return gpumem.Resource? resource, string? message, gpumem.Kind? kind
return function(device, options)
  for name, value in pairs(options or {}) do
    assert(name == "arena", ("there is no setting '%s', only arena"):format(name))
    assert(math.type(value) == "integer", "arena must be a size")
  end
  local arena_bytes = power_of_two(options and options.arena or 8 << 20)
  local arenas, node_of, last_free = {}, {}, {} -- a list, by piece, and by stream
  local allocator = {}

  function allocator.allocate(upstream, bytes, stream)
    for other, event in pairs(last_free) do
      if other ~= stream then
        assert(stream:wait(event))
      end
    end
    local size, node = power_of_two(bytes), nil
    for _, arena in ipairs(arenas) do
      node = node or find(arena, size)
    end
    if not node then
      local block, message, kind = upstream:allocate(math.max(size, arena_bytes), stream, "arena")
      if not block then
        return nil, message, kind
      end
      table.insert(arenas, { block = block, offset = 0, size = block.bytes })
      node = assert(find(arenas[#arenas], size))
    end
    local piece, message, kind = node.block:slice(node.offset, bytes)
    if not piece then
      join(node.parent)
      return nil, message, kind
    end
    node.is_used, node_of[piece] = true, node
    return piece
  end

  function allocator.free(_, piece, stream)
    local node, event = node_of[piece], stream:record()
    assert(event or stream:synchronize())
    last_free[stream], node_of[piece], node.is_used = event, nil, false
    join(node.parent)
  end

  function allocator.trim()
    for position = #arenas, 1, -1 do
      if not (arenas[position].is_used or arenas[position][1]) then
        table.remove(arenas, position).block:close()
      end
    end
  end

  local pool <close>, message, kind = gpumem.resource.pool(device)
  if not pool then
    return nil, message, kind
  end
  return gpumem.resource.custom(pool, allocator)
end
