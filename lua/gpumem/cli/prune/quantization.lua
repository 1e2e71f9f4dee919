-- Refuses a quantized model. Its layers cannot be pruned, and the floats that are left in it are
-- scales, zero points, and the tensors that were judged too delicate to quantize.

local system = require("gpumem")._internal.files
local stop = require("gpumem.internal.values").stop

local FILES = {
  "quantize_config.json", "quant_config.json", "hf_quant_config.json", "quantization_map.json",
}

-- Whatever the dtype, since some formats keep packed weights in floats.
local NAMES = {
  "%.qweight%.", "%.qzeros%.", "%.w_q%.", "%.scb%.", "absmax%.", "%.quant_state%.", "%.weight%._",
  "weight_packed%.", "weight_scale", "weight_zero_point%.", "%.scale_weight%.",
}

-- Of a name's last part: integers that are weights whatever their shape, and those that are none.
local INTEGER_NAMES = { "weight", "kernel", "quant", "pack", "blocks$", "codes$", "proj$" }
local TABLE_NAMES = {
  "ids?$", "idx", "index", "indices", "mask", "bias$", "position", "bucket", "count", "2eid$",
}

local PACKING_DTYPES = { i8 = true, u8 = true, i16 = true, u16 = true, i32 = true, u32 = true }
local WIDE_FLOATS = { f64 = true, f32 = true, f16 = true }

---@param name string
---@param patterns string[]
---@return boolean
local function matches(name, patterns)
  for _, pattern in ipairs(patterns) do
    if name:find(pattern) then
      return true
    end
  end
  return false
end

---@param shape integer[]
---@return boolean
local function is_matrix(shape)
  local long = 0
  for _, length in ipairs(shape) do
    long = long + (length > 1 and 1 or 0)
  end
  return long > 1
end

---@param entries gpumem.safetensors.Entry[]
---@return string? evidence
local function among_tensors(entries)
  local has_scales = {}
  for _, entry in ipairs(entries) do
    local name = entry.name:lower():gsub("/", ".")
    has_scales[name:match("^(.*)[._]scale[^.]*$") or name:match("^(.*)[._]s$") or false] = true
  end
  for _, entry in ipairs(entries) do
    local name = entry.name:lower():gsub("/", ".")
    local module = name:match("^(.*)%.") or ""
    local last = name:sub(#module + 1)
    local is_weight = has_scales[name] or #entry.shape > 1 and has_scales[module]
      or matches(last, INTEGER_NAMES)
      or module ~= "" and is_matrix(entry.shape) and not matches(last, TABLE_NAMES)
    if matches("." .. name .. ".", NAMES) then
      return ("it has the tensor '%s'"):format(entry.name)
    elseif entry.dtype:find("^f") and not WIDE_FLOATS[entry.dtype]
      or PACKING_DTYPES[entry.dtype] and is_weight then
      return ("tensor '%s' is %s"):format(entry.name, entry.dtype)
    end
  end
end

---@param model gpumem.cli.Model
---@param entries gpumem.safetensors.Entry[]
---@param description gpumem.cli.Description
return function(model, entries, description)
  local evidence = description.quantization
    and ("its config.json has '%s'"):format(description.quantization)
  for _, name in ipairs(FILES) do
    evidence = evidence or system.identify(model:path_of(name)) and "it has the file " .. name
  end
  evidence = evidence or among_tensors(entries)
  if evidence then
    stop("Unsupported", "the model is quantized (%s); prune the original, and quantize that "
      .. "afterwards", evidence)
  end
end
