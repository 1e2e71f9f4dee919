local support = require "spec.support"

describe("every function and method", function()
  it("meets wrong types, closed objects and extreme numbers with a clear refusal", function()
    local folder = support.temp_path("misuse")
    local lua_path = ("%s/?.lua;%s/lua/?.lua;;"):format(support.root, support.root)
    local run = support.shell(support.command("mkdir", folder) .. " && "
      .. support.command("cd", folder) .. " && "
      .. support.command("env", "LUA_PATH_5_4=" .. lua_path, support.interpreter,
        support.root .. "/spec/sim/misuse/run.lua", 1, support.sanitized and 8 or 1))
    local last = support.shell(support.command("cat", folder .. "/calling")).stdout
    assert.same({ 0, "" }, { run.status, run.stderr }, "in " .. last)
    local functions = run.stdout:match("^made %d+ calls of (%d+) functions\n$")
    assert(functions, run.stdout)
    assert.is_true(tonumber(functions) > 300)
  end)
end)
