-- An output handler for busted. It writes as it goes, so that a crash or a hang loses nothing and
-- shows where it was.

return function()
  local busted = require "busted"
  local handler = require "busted.outputHandlers.base"()

  local function tell(word, element, message)
    io.stdout:write("@", word, " ", handler.getFullName(element), "\n")
    if message ~= nil then
      local text = type(message) == "string" and message or require("pl.pretty").write(message)
      io.stdout:write("    ", text:gsub("\n", "\n    "), "\n")
    end
    io.stdout:flush()
    return nil, true
  end

  busted.subscribe({ "test", "start" }, function(element)
    return tell("started", element)
  end)
  busted.subscribe({ "test", "end" }, function(element, _, status)
    if status == "success" then
      tell("passed", element)
    end
    return nil, true
  end)
  for event, word in pairs { failure = "failed", error = "failed", pending = "skipped" } do
    busted.subscribe({ event }, function(element, _, message)
      return tell(word, element, message)
    end)
  end
  return handler
end
