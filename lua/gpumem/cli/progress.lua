-- A line on a terminal's standard error that says how far long work is.

local internal = require("gpumem")._internal
local scope = require "gpumem.internal.scope"
local words = require "gpumem.internal.words"

local QUIET_SECONDS = 0.5
local CLEAR_LINE = "\r\27[K"

---Gives a function that shows the progress once the work has gone on for a while, and a value that
---wipes the line when closed. Gives nothing unless a person is watching.
---@param label string
---@return fun(done: number, total: number, remark: string?)? update
---@return table? line
return function(label)
  if not internal.stderr_is_terminal() then
    return nil, nil
  end
  local started, shown = internal.clock(), nil
  local function update(done, total, remark)
    local text = words.printable(
      ("%s: %d%%%s"):format(label, done * 100 // total, remark and ", " .. remark or ""))
    if text ~= shown and math.max(os.clock(), internal.clock() - started) > QUIET_SECONDS then
      shown = text
      io.stderr:write(CLEAR_LINE, text)
    end
  end
  local function wipe()
    io.stderr:write(shown and CLEAR_LINE or "")
  end
  return update, scope.on_exit(wipe)
end
