--- Writes Lua values as pickles, and makes the parts of a PyTorch snapshot.
local M = {}

local Raw = {}

--- Opcodes that go into a pickle as they are.
function M.raw(opcodes)
  return setmetatable({ opcodes }, Raw)
end

local function write(value, parts)
  if getmetatable(value) == Raw then
    parts[#parts + 1] = value[1]
  elseif math.type(value) == "integer" then
    parts[#parts + 1] = "\x8A\x08" .. string.pack("<i8", value)
  elseif math.type(value) == "float" then
    parts[#parts + 1] = "G" .. string.pack(">d", value)
  elseif type(value) == "string" then
    parts[#parts + 1] = "X" .. string.pack("<s4", value)
  elseif value[1] ~= nil or next(value) == nil then
    parts[#parts + 1] = "]("
    for _, item in ipairs(value) do
      write(item, parts)
    end
    parts[#parts + 1] = "e"
  else
    parts[#parts + 1] = "}("
    for key, item in pairs(value) do
      write(key, parts)
      write(item, parts)
    end
    parts[#parts + 1] = "u"
  end
  return parts
end

function M.opcodes(value)
  return table.concat(write(value, {}))
end

function M.dumps(value)
  return "\x80\x04" .. M.opcodes(value) .. "."
end

local function with(record, extra)
  for key, value in pairs(extra or {}) do
    record[key] = value
  end
  return record
end

function M.event(action, address, size, extra)
  return with({ action = action, addr = address, size = size, stream = 0 }, extra)
end

function M.block(address, size, extra)
  local block = { address = address, size = size, requested_size = size }
  return with(with(block, { state = "active_allocated" }), extra)
end

function M.segment(address, size, blocks, extra)
  local segment = { device = 0, address = address, total_size = size, stream = 0, blocks = blocks }
  return with(segment, extra)
end

function M.frame(filename, line, name)
  return { filename = filename, line = line, name = name }
end

--- The bytes of a snapshot of one GPU.
function M.snapshot(events, segments)
  return M.dumps { device_traces = { events }, segments = segments or {} }
end

return M
