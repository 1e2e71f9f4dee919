-- Compares an allocation log with a stored one, leaving out whatever differs between good runs.

local files = require "gpumem.internal.files"
local is_utf8 = require("gpumem")._internal.is_utf8
local json = require("gpumem")._internal.json
local misuse = require "gpumem.internal.misuse"
local printable = require("gpumem.internal.words").printable
local values = require "gpumem.internal.values"

local FORMAT, VERSION = "gpumem-golden-log", 1

local FIELDS = {
  "action", "result", "bytes", "tag", "tag_hex", "ptr", "generation", "stream_id", "device_ordinal",
}
local RENUMBERED = { "ptr", "generation", "stream_id" }

local CONTEXT_RECORDS = 3
local HOW_TO_UPDATE = "run with GPUMEM_UPDATE_GOLDEN=1"

---Without the collector's frees. Records that have no counter keep their places.
---@param records gpumem.Record[]
---@return gpumem.Record[]
local function in_order(records)
  local kept, counted = {}, true
  for i, record in ipairs(records) do
    if type(record) ~= "table" or type(record.action) ~= "string" then
      error(("records[%d] must be a record with an action"):format(i), 4)
    end
    kept[#kept + 1] = not record.collected and record or nil
    counted = counted and record.order_counter ~= nil
  end
  if counted then
    table.sort(kept, function(a, b)
      return a.order_counter < b.order_counter
    end)
  end
  return kept
end

---@param bytes string
---@return string
local function hexadecimal(bytes)
  return (bytes:gsub(".", function(byte)
    return ("%02x"):format(byte:byte())
  end))
end

---A record's place in the result stands for its counter.
---@param records gpumem.Record[]
---@return table[]
local function normalize(records)
  local entries = {}
  for i, record in ipairs(in_order(records)) do
    entries[i] = {}
    for _, field in ipairs(FIELDS) do
      entries[i][field] = record[field]
    end
    if record.tag and not is_utf8(record.tag) then
      entries[i].tag, entries[i].tag_hex = nil, hexadecimal(record.tag)
    end
  end
  for _, field in ipairs(RENUMBERED) do
    local numbers, count = {}, 0
    for _, entry in ipairs(entries) do
      local value = entry[field]
      if value and not numbers[value] then
        count = count + 1
        numbers[value] = count
      end
      entry[field] = numbers[value]
    end
  end
  return entries
end

---One record a line, so that version control shows a change as the records that changed.
---@param entries table[]
---@return string
local function encode(entries)
  local lines = {}
  for i, entry in ipairs(entries) do
    lines[i] = "\n    " .. json.encode(entry):gsub("\n *", " ")
  end
  return ('{\n  "format": "%s",\n  "records": [%s\n  ],\n  "version": %d\n}\n'):format(
    FORMAT, table.concat(lines, ","), VERSION)
end

---@param path string
---@return table[]? entries, string? message, gpumem.Kind? kind
local function read(path)
  local stored, message, kind = files.read_json(path)
  if kind == "Io" then
    return nil, ("%s; to record this baseline, %s"):format(message, HOW_TO_UPDATE), kind
  elseif stored == nil then
    return nil, message, kind
  elseif type(stored) ~= "table" or stored.format ~= FORMAT then
    return values.fail("Corrupt", "%s is no baseline of an allocation log", path)
  elseif stored.version ~= VERSION then
    return values.fail("Unsupported", "%s has version %s, and this gpumem reads version %d", path,
      values.show(stored.version), VERSION)
  elseif type(stored.records) ~= "table" then
    return values.fail("Corrupt", "%s has no list of records", path)
  end
  for key, entry in pairs(stored.records) do
    if not values.is_integer(key) or key > 1 and not stored.records[key - 1]
      or type(entry) ~= "table" then
      return values.fail("Corrupt", "%s has something other than records in its list", path)
    end
  end
  return stored.records
end

---@param entry table?
---@return string
local function describe(entry)
  if not entry then
    return "the end of the log"
  end
  local words = { tostring(entry.action) }
  for _, part in ipairs {
    { "bytes", " %s B" }, { "tag", " '%s'" }, { "tag_hex", " 0x%s" },
    { "generation", ", block %s" }, { "ptr", ", address %s" }, { "stream_id", ", stream %s" },
    { "result", ": %s" },
  } do
    words[#words + 1] = entry[part[1]] and part[2]:format(entry[part[1]]) or nil
  end
  return printable(table.concat(words))
end

---@param wanted table?
---@param actual table?
---@return string? difference
local function difference(wanted, actual)
  if not wanted or not actual then
    return wanted and "the log ends early" or "the log goes on"
  end
  for _, field in ipairs(FIELDS) do
    if wanted[field] ~= actual[field] then
      return ("%s is %s, expected %s"):format(field, values.show(actual[field]),
        values.show(wanted[field]))
    end
  end
end

---@param wanted table[]
---@param actual table[]
---@param at integer
---@return string
local function excerpt(wanted, actual, at)
  local lines, line = {}, "  %-8s %" .. #tostring(at) .. "d  %s"
  for i = math.max(at - CONTEXT_RECORDS, 1), at - 1 do
    lines[#lines + 1] = line:format("", i, describe(actual[i]))
  end
  lines[#lines + 1] = line:format("expected", at, describe(wanted[at]))
  lines[#lines + 1] = line:format("got", at, describe(actual[at]))
  return table.concat(lines, "\n")
end

---Checks a log against the baseline at `path`, or under GPUMEM_UPDATE_GOLDEN=1 makes it that.
---@param records gpumem.Record[] Such as a memory sink's `snapshot()`.
---@param path string
---@return true? ok, string? message, gpumem.Kind? kind
return function(records, path, ...)
  misuse.no_more(2, ...)
  misuse.expect(records, "table", "the records")
  misuse.expect(path, "string", "the path")
  local actual = normalize(records)
  if os.getenv("GPUMEM_UPDATE_GOLDEN") == "1" then
    return files.write(path, encode(actual))
  end
  local wanted, message, kind = read(path)
  if not wanted then
    return nil, message, kind
  end
  for at = 1, math.max(#wanted, #actual) do
    local found = difference(wanted[at], actual[at])
    if found then
      return values.fail("FailedPrecondition", "the log differs from %s at record %d: %s\n%s\n"
        .. "The baseline has %d records and the log %d. To accept the log, %s.", path, at,
        printable(found), excerpt(wanted, actual, at), #wanted, #actual, HOW_TO_UPDATE)
    end
  end
  return true
end
