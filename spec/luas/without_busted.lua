-- Runs portable_spec.lua on Lua 5.5, in which Debian's busted does not load.

local passed, failed, skipped = 0, 0, 0
local SKIP = {}

local names = setmetatable({ assert = require "luassert" }, { __index = _G })

function names.describe(_, body)
  body()
end

function names.pending()
  error(SKIP)
end

function names.it(name, body)
  local finished, why = pcall(body)
  if finished then
    passed = passed + 1
  elseif why == SKIP then
    skipped = skipped + 1
  else
    failed = failed + 1
    print(("Failure -> %s\n%s"):format(name, why))
  end
end

assert(loadfile(arg[#arg], "t", names))()
print(("%d successes / %d failures / 0 errors / %d pending"):format(passed, failed, skipped))
os.exit(failed == 0, true)
