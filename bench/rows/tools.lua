--- The simulator, its PTX interpreter and the key-value cache.
local common = require "bench.rows.common"

local function interpreter(options)
  return {
    common.lua_case {
      work = "Interpreted SiLU on `sim`, checks on",
      unit = "element",
      lua = "interpreter.interpreted",
      with = { elements = options.smoke and 1000 or 1 << 19 },
      grown = "elements",
      peer = { name = "Scalar C", lua = "interpreter.scalar" },
      within = 25,
      agree = { error = 1e-6 },
      rounds = 9,
    },
  }
end

local function simulator(options)
  local function case(work, grown)
    return common.lua_case {
      work = work,
      lua = "simulator." .. grown,
      with = { [grown] = options.smoke and 10 or 3000 },
      grown = grown,
      rounds = 9,
    }
  end
  return {
    case("3,000 open streams on `sim`, a fill on each", "streams"),
    case("3,000 appends on `sim`, each then a whole copy", "appends"),
  }
end

local function cache_side(options, mode, processes, entries, value_bytes)
  local path = ("%s/%s-%d.cache"):format(options.scratch, mode, entries)
  entries = options.smoke and entries // 100 or entries
  local program = { "cache_side", mode, path, processes, entries, value_bytes }
  return { name = mode == "sqlite" and "SQLite" or nil, program = program }
end

local function puts(options)
  local cases = {}
  for _, load in ipairs { { "100 B", 100, 40000, 1.5 }, { "32 KiB", 32 << 10, 2400, 1 } } do
    local size, value_bytes, entries, faster = table.unpack(load)
    for _, processes in ipairs { 1, 8 } do
      cases[#cases + 1] = {
        work = ("Cache, values of %s from %s"):format(size,
          processes == 1 and "1 process" or processes .. " processes"),
        unit = "put",
        ours = cache_side(options, "put", processes, entries, value_bytes),
        peer = cache_side(options, "sqlite", processes, entries, value_bytes),
        faster = faster,
        rounds = 5,
      }
    end
  end
  return cases
end

local function opening(options)
  local function case(work, entries, value_bytes)
    return {
      work = work,
      ours = cache_side(options, "open", 1, entries, value_bytes),
      larger = cache_side(options, "open", 1, 10 * entries, value_bytes),
      grown = "entries",
      rounds = 5,
    }
  end
  return {
    case("Open a cache, 100,000 values of 100 B", 100000, 100),
    case("Open a cache, 1,000 values of 32 KiB", 1000, 32 << 10),
  }
end

return {
  { name = "interpreter", about = "interpreted SiLU, beside scalar C", cases = interpreter },
  { name = "simulator", about = "many streams and appends on `sim`", cases = simulator },
  { name = "cache-put", about = "the key-value cache, beside SQLite", cases = puts },
  { name = "cache-open", about = "opening a full cache in a new process", cases = opening },
}
