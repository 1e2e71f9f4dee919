local support = require "spec.support"

local helpers = {}

-- A scenario's file, in which R is gpumem.resource.
function helpers.file(body)
  return support.temp_file("a scenario.lua", 'local R = require("gpumem").resource\n' .. body)
end

-- Runs the command that a failure prints.
function helpers.rerun(command)
  local run = support.shell(command:gsub("^gpumem", function()
    return support.command(support.interpreter, support.prefix .. "/bin/gpumem")
  end) .. " --json")
  return require("dkjson").decode(run.stdout)
end

return helpers
