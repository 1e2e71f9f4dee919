-- luacheck: read globals core
local check = require "check"

core.register_service("check", "http", function(applet)
  local finding = check()
  applet:set_status(200)
  applet:start_response()
  applet:send(finding .. "\n")
end)
