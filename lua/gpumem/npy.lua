--- Reads and writes NumPy's .npy files.

local internal = require("gpumem")._internal
local misuse = require "gpumem.internal.misuse"
local values = require "gpumem.internal.values"
local words = require "gpumem.internal.words"

local check, stop = values.check, values.stop

local MAGIC = "\147NUMPY"
local LONGEST_HEADER, PIECE_BYTES, ALIGNMENT, MOST_RANK = 1048576, 4194304, 64, 8

local DTYPES = {
  b1 = "u8", i1 = "i8", i2 = "i16", i4 = "i32", i8 = "i64", u1 = "u8", u2 = "u16", u4 = "u32",
  u8 = "u64", f2 = "f16", f4 = "f32", f8 = "f64",
}

---@class gpumem.npy.Header
---@field dtype gpumem.Dtype
---@field size integer Of an element.
---@field is_big_endian boolean
---@field is_fortran boolean
---@field shape integer[]

---The header is a Python dictionary. Its values are returned as they are written.
---@param text string
---@return table<string, string>? fields Nil if it is malformed.
local function parse_fields(text)
  local fields, at, comma = {}, text:match("^%s*{%s*()"), ","
  while at and comma == "," and not text:find("^}", at) do
    local _, key, start = text:match("^(['\"])([%w_]+)%1%s*:%s*()", at)
    if not key or fields[key] then
      return nil
    end
    for _, pattern in ipairs { "^%b''", '^%b""', "^%b()", "^%a+" } do
      fields[key] = fields[key] or text:match(pattern, start)
    end
    if key == "descr" and text:find("^[%[({]", start) then
      stop("Unsupported", "it is a structured array; save each field as an array of its own")
    elseif not fields[key] then
      return nil
    end
    comma, at = text:match("^%s*(,?)%s*()", start + #fields[key])
  end
  return at and text:find("^}%s*$", at) and fields or nil
end

---@param tuple string
---@return integer[]
local function parse_shape(tuple)
  local shape, at = {}, tuple:match("^%(%s*()")
  while at and at < #tuple do
    -- Python 2 wrote an L after a long integer.
    local digits, comma, after = tuple:match("^(%d+)L?%s*(,?)%s*()", at)
    local extent = digits and tonumber(digits)
    extent = values.is_integer(extent) and extent or nil
    shape[#shape + 1] = extent
    at = extent and (comma == "," or after == #tuple and #shape > 1) and after or nil
  end
  if not at then
    stop("Corrupt", "its shape, %s, is not a tuple of counts", words.printable(tuple, 60))
  elseif #shape > MOST_RANK then
    stop("Unsupported", "storage has at most %d dimensions, not %d", MOST_RANK, #shape)
  end
  return shape
end

---@param text string
---@return gpumem.npy.Header
local function parse_header(text)
  local fields = parse_fields(text) or {}
  if table.concat(values.sorted_keys(fields), " ") ~= "descr fortran_order shape"
    or fields.fortran_order ~= "True" and fields.fortran_order ~= "False" then
    stop("Corrupt", "its header is not a dictionary of descr, fortran_order and shape: %s",
      words.printable(text:sub(1, 400), 100))
  end
  local order, code = fields.descr:match("^['\"]([<>|=]?)(.*).$")
  if code and code:find("^O") then
    stop("Unsupported", "it is an array of Python objects, which only pickle can read")
  elseif not DTYPES[code] then
    stop("Unsupported", "storage has no dtype for NumPy's %s", words.printable(fields.descr, 60))
  end
  return {
    dtype = DTYPES[code], size = tonumber(code:sub(2)), is_big_endian = order == ">",
    is_fortran = fields.fortran_order == "True", shape = parse_shape(fields.shape),
  }
end

---@param file file*
---@param count integer
---@param what string
---@return string
local function read(file, count, what)
  local bytes, failure = file:read(count)
  if failure then
    stop("Io", "%s", failure)
  elseif #(bytes or "") < count then
    stop("Corrupt", "it is cut short in its %s", what)
  end
  return bytes or ""
end

---@param file file*
---@return gpumem.npy.Header
local function read_header(file)
  local start = file:read(#MAGIC) or ""
  if start:find("^PK") then
    stop("Unsupported", "it is a zip archive, such as an .npz file; unzip it to get its .npy files")
  elseif start ~= MAGIC:sub(1, #start) then
    stop("Corrupt", "it does not start as an .npy file does")
  end
  local major, minor = read(file, 2, "header"):byte(1, 2)
  if major < 1 or major > 3 or minor ~= 0 then
    stop("Unsupported", "it is of format %d.%d, not 1.0, 2.0 or 3.0", major, minor)
  end
  local length = 0
  for byte in read(file, major == 1 and 2 or 4, "header"):reverse():gmatch(".") do
    length = length * 256 + byte:byte()
  end
  if length > LONGEST_HEADER then
    stop("Unsupported", "its header of %d bytes is over the limit of 1 MiB", length)
  end
  return parse_header(read(file, length, "header"))
end

---@param file file* At the start of the data.
---@param header gpumem.npy.Header
---@return integer bytes
local function measure_data(file, header)
  local start = file:seek()
  local found, wanted = file:seek("end") - start, header.size + 0.0
  file:seek("set", start)
  for _, extent in ipairs(header.shape) do
    wanted = wanted * extent
  end
  if found ~= wanted then
    stop("Corrupt", "it %s: %s [%s] takes %.0f bytes, and it has %d",
      found < wanted and "is cut short" or "has more data than its header says", header.dtype,
      words.printable(table.concat(header.shape, ", "), 60), wanted, found)
  end
  return found
end

---@param file file*
---@param header gpumem.npy.Header
---@param bytes integer
---@return string
local function read_data(file, header, bytes)
  local data = read(file, bytes, "data")
  if header.is_big_endian then
    data = data:gsub(("(.)"):rep(header.size), ("%8%7%6%5%4%3%2%1"):sub(-2 * header.size))
  end
  return data
end

---@alias gpumem.npy.Keep fun(handle: any, message: string?, kind: gpumem.Kind?): any

---Runs the steps, and then closes all that they gave to `keep`, however they end.
---@param steps fun(keep: gpumem.npy.Keep): any
---@return any result, string? message, gpumem.Kind? kind
local function attempt(steps)
  local kept = {}
  local finished, result, message, kind = pcall(values.attempt, steps, function(...)
    kept[#kept + 1] = check(...)
    return kept[#kept]
  end)
  for _, handle in ipairs(kept) do
    handle:close()
  end
  if not finished then
    error(result, 0)
  end
  return result, message, kind
end

---A large array moves in pieces, so that the host never holds all of it.
---@param keep gpumem.npy.Keep
---@param exec gpumem.Executor
---@param file file*
---@param tag string
---@return gpumem.Storage
local function load(keep, exec, file, tag)
  local header = read_header(file)
  local bytes, shape, order = measure_data(file, header), {}, {}
  for i = 1, #header.shape do
    order[i] = header.is_fortran and #header.shape + 1 - i or i
    shape[i] = header.shape[order[i]]
  end
  if bytes > PIECE_BYTES or header.is_fortran then
    keep(exec:flush()) -- Inside a capture this fails, before any step has joined the plan.
  end
  local x
  if bytes <= PIECE_BYTES then
    x = keep(exec:upload(read_data(file, header, bytes),
      { dtype = header.dtype, shape = shape, tag = tag }))
  else
    x = keep(exec:storage(shape, header.dtype, tag))
    check(x:fill(0))
    for offset = 0, bytes - 1, PIECE_BYTES do
      local data = read_data(file, header, math.min(PIECE_BYTES, bytes - offset))
      check(keep(x:view { dtype = "u8", offset = offset, shape = #data }):write(data))
      check(x:wait_ready())
    end
  end
  if header.is_fortran then
    x = keep(exec:permute(x, order))
    keep(exec:flush())
    check(x:wait_ready())
  end
  return (check(x:view()))
end

local npy = {}

---Gives ready storage in row-major order. An array of bool becomes u8.
---@param exec gpumem.Executor
---@param path string
---@return gpumem.Storage? storage, string? message, gpumem.Kind? kind
function npy.load(exec, path, ...)
  misuse.no_more(2, ...)
  misuse.expect(exec, "executor", "the executor")
  misuse.expect(path, "string", "the path")
  local sort, why, failure = internal.files.identify(path)
  if not sort then
    return nil, why, failure
  elseif sort ~= "file" then
    return values.fail("Io", "cannot read %s: it is not a regular file", path)
  end
  local file, refusal = io.open(path, "rb")
  if not file then
    return values.fail("Io", "cannot read %s", refusal)
  end
  local x, message, kind = attempt(function(keep)
    return load(keep, exec, keep(file), path:match("^.*/(.*)") or path)
  end)
  if not x then
    return values.fail_about(path, message, kind)
  end
  return x
end

---@param x gpumem.Storage
---@return string
local function encode_header(x)
  local letter, bits = x.dtype:match("^(%a+)(%d+)$")
  local text = ("{'descr': '%s%s%d', 'fortran_order': False, 'shape': (%s%s), }"):format(
    bits == "8" and "|" or "<", letter, tonumber(bits) / 8, table.concat(x.shape, ", "),
    #x.shape == 1 and "," or "")
  text = text .. (" "):rep(-(#MAGIC + 4 + #text + 1) % ALIGNMENT) .. "\n"
  return MAGIC .. string.char(1, 0, #text % 256, math.floor(#text / 256)) .. text
end

---Writes the file whole or not at all.
---@param path string
---@param x gpumem.Storage
---@return true? ok, string? message, gpumem.Kind? kind
function npy.save(path, x, ...)
  misuse.no_more(2, ...)
  misuse.expect(path, "string", "the path")
  misuse.expect(x, "storage", "the array")
  if x.dtype == "bf16" then
    return values.fail("Unsupported", "NumPy has no bf16; cast the storage to f32 first")
  end
  local saved, message, kind = attempt(function(keep)
    local output = keep(internal.files.stage(path))
    check(output:append(encode_header(x)))
    check(output:append_storage(x))
    return check(output:commit())
  end)
  if not saved then
    return values.pass_on(message, kind)
  end
  return true
end

return npy
