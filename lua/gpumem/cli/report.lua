-- The --report option, which run and replay share.

local files = require "gpumem.internal.files"
local system = require("gpumem")._internal.files
local words = require "gpumem.internal.words"

local option = {}

---@param command table
function option.add(command)
  command:option("--report", "Also write a self-contained HTML report."):argname("<file.html>")
end

---Says, before any long work, why the report could not be written.
---@param path string?
---@param input string The file that the command reads.
---@return string? objection
function option.check(path, input)
  if not path then
    return nil
  end
  local kind, identity = system.identify(path)
  if kind and identity == select(2, system.identify(input)) then
    return ("--report would replace %s; give it a name of its own"):format(input)
  end
  files.make_folders((files.split(path)))
  local trial <close>, message = system.stage(path)
  return not trial and "--report: " .. message or nil
end

---A report that is lost must not cost the result too, so this only complains.
---@param path string?
---@param result table
---@param title? string
---@return boolean ok
function option.write(path, result, title)
  if not path then
    return true
  end
  local written, message = require("gpumem.report").write(path, result, { title = title })
  if written then
    result.report = path
  else
    io.stderr:write("gpumem: --report: ", words.printable(tostring(message)), "\n")
  end
  return written == true
end

return option
