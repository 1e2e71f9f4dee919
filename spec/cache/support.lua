-- Child processes for the specs of the cache.

local support = require "spec.support"

local cache_support = {}

local PRELUDE = [[
local gpumem = require "gpumem"
io.stdout:setvbuf("no")
print(io.open("/proc/self/stat"):read("n"))
]]

local Child = {}
Child.__index = Child

function Child:line()
  return self.pipe:read("l")
end

-- Gives the rest of what it printed, and how it ended.
function Child:wait()
  local output = self.pipe:read("a")
  local _, how, code = self.pipe:close()
  return output, how .. " " .. code
end

function Child:kill()
  os.execute("kill -9 " .. self.pid)
  return self:wait()
end

function Child:__close()
  if io.type(self.pipe) == "file" then
    self:kill()
  end
end

-- Gives a function that starts the source in a new process, with its arguments in `arg`.
function cache_support.program(source, interpreter)
  local script = support.temp_file("child.lua", PRELUDE .. source)
  return function(...)
    local command = support.command(interpreter or support.interpreter, script, ...)
    local child = setmetatable({ pipe = assert(io.popen("exec " .. command)) }, Child)
    child.pid = child:line()
    return child
  end
end

function cache_support.size_of(path)
  local file <close> = assert(io.open(path))
  return file:seek("end")
end

function cache_support.contents(cache)
  local entries = {}
  for key, value in pairs(cache) do
    entries[key] = value
  end
  return entries
end

return cache_support
