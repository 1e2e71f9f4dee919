-- Runs the doctor on one of the drivers that a developer build has.

local assert = require "luassert"
local gpumem = require "gpumem"
local support = require "spec.support"

local doctor = {}

local function driver_in(folder, variable)
  return ("GPUMEM_DEVICE= LD_LIBRARY_PATH=%s %s"):format(support.quote(support.prefix .. folder),
    variable)
end

function doctor.failing(code)
  return driver_in("/spec/c/fake", "FAKE_CUDA_CODE=" .. code)
end

function doctor.contrary(quirks)
  return driver_in("/spec/c/contrary", "CONTRARY_CUDA=" .. support.quote(quirks))
end

doctor.STANDIN = driver_in("/lib/gpumem-exec", "")
doctor.NO_GPU = doctor.failing(100)

-- `variables` is shell text to put in front.
function doctor.run(variables, ...)
  return support.shell(variables .. " "
    .. support.command(support.interpreter, support.prefix .. "/bin/gpumem", "doctor", ...))
end

-- The result, and its checks and answers by name.
function doctor.json(variables, ...)
  local run = doctor.run(variables, "--json", ...)
  local result, named = assert(gpumem._internal.json.decode(run.stdout)), {}
  assert.equal(result.passed and 0 or 1, run.status)
  for _, list in ipairs { result.checks, result.probe } do
    for _, entry in ipairs(list) do
      named[entry.name] = entry
    end
  end
  return result, named, run.stderr
end

return doctor
