local gpumem = require "gpumem"

local function echo(...)
  return ...
end

return function(try)
  local worker <close> = try(gpumem.worker, { timeout = 50, interpreter = arg[-1] })
  for round = 1, 2 do
    local _, nested = try(worker.call, worker, echo, { { "deep" .. round } })
    assert(nested[1][1] == "deep" .. round)
  end
  try(function()
    local _, message = worker:call(function() error("on purpose") end)
    assert(message:find("on purpose"), message)
  end)
end
