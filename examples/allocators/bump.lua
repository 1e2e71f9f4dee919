-- A bump allocator. Each stream has chunks of its own, so reuse never needs a wait. A chunk starts
-- again when its last piece is freed.
--   gpumem run churn --set resource=examples/allocators/bump.lua

local gpumem = require "gpumem"

---@param device gpumem.Device
---@param options? { chunk: integer? }
---@return gpumem.Resource? resource, string? message, gpumem.Kind? kind
return function(device, options)
  for name, value in pairs(options or {}) do
    assert(name == "chunk", ("there is no setting '%s', only chunk"):format(name))
    assert(math.type(value) == "integer", "chunk must be a size")
  end
  local chunk_bytes = options and options.chunk or 1 << 20
  local current, chunk_of = {}, {} -- by stream, and by piece
  local allocator = {}

  function allocator.allocate(upstream, bytes, stream)
    local chunk = current[stream]
    if not chunk or chunk.used + bytes > chunk.block.bytes then
      local block, message, kind = upstream:allocate(math.max(bytes, chunk_bytes), stream, "chunk")
      if not block then
        return nil, message, kind
      end
      if chunk and chunk.pieces == 0 then
        chunk.block:close()
      end
      chunk = { block = block, used = 0, pieces = 0 }
      current[stream] = chunk
    end
    local piece, message, kind = chunk.block:slice(chunk.used, bytes)
    if piece then
      chunk.used, chunk.pieces = chunk.used + (bytes + 255) // 256 * 256, chunk.pieces + 1
      chunk_of[piece] = chunk
    end
    return piece, message, kind
  end

  function allocator.free(_, piece, stream)
    local chunk = chunk_of[piece]
    chunk_of[piece], chunk.pieces = nil, chunk.pieces - 1
    if chunk.pieces == 0 and chunk ~= current[stream] then
      return chunk.block:free()
    elseif chunk.pieces == 0 then
      chunk.used = 0
    end
  end

  function allocator.trim()
    for stream, chunk in pairs(current) do
      if chunk.pieces == 0 then
        current[stream] = nil
        chunk.block:close()
      end
    end
  end

  local pool <close>, message, kind = gpumem.resource.pool(device)
  if not pool then
    return nil, message, kind
  end
  return gpumem.resource.custom(pool, allocator)
end
