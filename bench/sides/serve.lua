-- serve.lua FILE.FUNCTION PARAMETERS: a Lua side's end of the exchange in bench/harness/side.lua.
--
-- The function sets up, and gives nil and a reason if it cannot run here, or else a table of:
--   time()    does the work once and gives its seconds
--   units?    how many of the row's units that is
--   result?() what the work last made, as floats

local json = require("gpumem")._internal.json

-- Work shorter than this is run once more before each sample, since the other sides have had the
-- caches, and a GPU's clocks fall while it idles.
local SHORT_SECONDS = 0.1

local function reply(fields)
  io.stdout:write((json.encode(fields):gsub("\n", "")), "\n")
  io.stdout:flush()
end

local file, name = arg[1]:match "^(.*)%.(.*)$"
local work, why = require("bench.sides." .. file)[name](json.decode(arg[2]))
if not work then
  return reply { missing = why }
end

local seconds = work.time and work.time()
reply { ready = true, report = work.report }
for request in io.lines() do
  if request == "time" then
    if seconds < SHORT_SECONDS then
      work.time()
    end
    seconds = work.time()
    reply { seconds = seconds, units = work.units }
  elseif request:find "^save " then
    local output <close> = assert(io.open(request:sub(6), "wb"))
    assert(output:write(work.result()))
    assert(output:flush())
    reply { saved = true }
  else
    break
  end
end
