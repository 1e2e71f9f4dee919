-- The code that staging_spec.lua tests: it sends data to a block through a small staging buffer.

local staging = {}

---@param memory gpumem.Resource
---@param stream gpumem.Stream Does the copying.
---@param data string
---@return gpumem.Block? block On the device's own stream. The caller frees it.
---@return string? message
---@return gpumem.Kind? kind
function staging.upload(memory, stream, data)
  local buffer <close>, message, kind = memory:allocate(1024, stream, "staging buffer")
  local block
  if buffer then
    block, message, kind = memory:allocate(#data, nil, "upload")
  end
  if not buffer or not block then
    return nil, message, kind
  end
  assert(stream:use({ write = { block } }, function()
    for offset = 0, #data - 1, buffer.bytes do
      local part = data:sub(offset + 1, offset + buffer.bytes)
      assert(stream:write(buffer, part))
      assert(stream:copy(assert(block:slice(offset)), assert(buffer:slice(0, #part))))
    end
  end))
  return block
end

return staging
