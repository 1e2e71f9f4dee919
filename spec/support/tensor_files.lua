-- safetensors files made and read by hand, so that specs do not check gpumem against itself.

local json = require "dkjson"
local support = require "spec.support"

local tensor_files = {}

function tensor_files.raw(header, data)
  return string.pack("<s8", header) .. (data or "")
end

-- An f32 tensor whose element i, from 1, is value(i). By default they are distinct and not zero.
function tensor_files.tensor(name, shape, value)
  local count, parts = 1, {}
  for _, size in ipairs(shape) do
    count = count * size
  end
  for i = 1, count do
    parts[i] = string.pack("<f", value and value(i) or math.sin(i * i + #name))
  end
  return { name = name, dtype = "F32", shape = shape, data = table.concat(parts) }
end

function tensor_files.write(path, tensors, metadata)
  local header, data = setmetatable({ __metadata__ = metadata }, { __jsontype = "object" }), ""
  for _, tensor in ipairs(tensors) do
    header[tensor.name] = {
      dtype = tensor.dtype, shape = tensor.shape, data_offsets = { #data, #data + #tensor.data },
    }
    data = data .. tensor.data
  end
  support.write_file(path, tensor_files.raw(json.encode(header), data))
  return path
end

-- The tensors by name, and the header's text.
function tensor_files.read(path)
  local bytes = support.read_file(path)
  local header, start = string.unpack("<s8", bytes)
  local tensors = json.decode(header)
  tensors.__metadata__ = nil
  for _, tensor in pairs(tensors) do
    tensor.data = bytes:sub(start + tensor.data_offsets[1], start + tensor.data_offsets[2] - 1)
  end
  return tensors, header
end

-- "1" for each weight that is kept and "0" for each that is zero.
function tensor_files.mask(tensor)
  local zero = ("\0"):rep(tensor.dtype == "F32" and 4 or 2)
  return (tensor.data:gsub(("."):rep(#zero), function(element)
    return element == zero and "0" or "1"
  end))
end

function tensor_files.folder()
  local path = support.temp_path("a folder")
  assert(require("gpumem")._internal.files.make_folder(path))
  return path
end

-- Hidden names too, sorted.
function tensor_files.list(folder)
  local names = assert(require("gpumem")._internal.files.list(folder))
  table.sort(names)
  return names
end

return tensor_files
