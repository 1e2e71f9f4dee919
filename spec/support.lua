-- What the specs share: scratch files, child processes, and assertions about results.

local assert = require "luassert"
local gpumem = require "gpumem"

local support = { sanitized = os.getenv("GPUMEM_SPEC_SANITIZED") ~= nil }

function support.quote(word)
  return "'" .. tostring(word):gsub("'", [['\'']]) .. "'"
end

local function first_line_of(command)
  local pipe <close> = assert(io.popen(command))
  return pipe:read("l")
end

local function absolute(path)
  return first_line_of("realpath -ms -- " .. support.quote(path))
end

support.root = absolute(".")

-- The folder that holds bin/, lib/ and share/: the build under test.
support.prefix = absolute(package.searchpath("gpumem", package.cpath) .. "/../../../..")

-- In the bundle, the machine may lack what ./run would have installed.
support.bundled = os.getenv("GPUMEM_SPEC_BUNDLED") ~= nil

-- The host that runs the specs runs their child processes too.
support.interpreter = os.getenv("GPUMEM_SPEC_LUA") or "lua5.4"

local scratch = setmetatable({ count = 0 }, {
  __gc = function(self)
    if self.folder then
      os.execute("rm -rf -- " .. support.quote(self.folder))
    end
  end,
})

function support.temp_path(name)
  scratch.folder = scratch.folder or first_line_of("mktemp -d")
  scratch.count = scratch.count + 1
  return ("%s/%d-%s"):format(scratch.folder, scratch.count, name or "file")
end

function support.write_file(path, text)
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(text))
end

function support.read_file(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read("a")
end

function support.temp_file(name, text)
  local path = support.temp_path(name)
  support.write_file(path, text)
  return path
end

-- Runs a shell command. A hang ends as status 124, and a signal as 128 and its number.
function support.shell(command)
  local out, err = support.temp_path("stdout"), support.temp_path("stderr")
  local _, how, code = os.execute(("timeout 120 sh -c %s >%s 2>%s </dev/null"):format(
    support.quote(command), support.quote(out), support.quote(err)))
  local status = how == "signal" and 128 + code or code
  return { status = status, stdout = support.read_file(out), stderr = support.read_file(err) }
end

function support.command(...)
  local words = {}
  for i, word in ipairs { ... } do
    words[i] = support.quote(word)
  end
  return table.concat(words, " ")
end

function support.cli(...)
  return support.shell(support.command(support.interpreter, support.prefix .. "/bin/gpumem", ...))
end

-- Runs Lua source in a new process. `before` is shell text to put in front, such as a variable.
function support.lua(source, before)
  local script = support.temp_file("script.lua", source)
  return support.shell((before or "") .. " " .. support.command(support.interpreter, script))
end

function support.shared_data(relative)
  local path = support.root .. "/../shared/data/" .. relative
  local file <close> = io.open(path)
  return file and path or nil
end

-- What a spec may lack, and whether CI may lack it too.
local CI_MAY_LACK = {
  tool = false, -- a program, library or locale that ./run installs, or a part of the build
  data = true, -- a file in ../shared
  sanitizer = true, -- a build without a sanitizer
  machine = true, -- another kind of machine, device or user
}

-- Ends the running spec as skipped, or as failed if CI should have met its need. The spec passes
-- its own `pending`, which busted shows to no other file. The bundle's trial hides tools on
-- purpose, so it may skip.
function support.skip(mark_pending, need, reason)
  assert(CI_MAY_LACK[need] ~= nil, "there is no such kind of need")
  if os.getenv("GPUMEM_SPEC_CI") and not CI_MAY_LACK[need] and not support.bundled then
    error("CI may not skip this spec: " .. reason, 2)
  end
  mark_pending(reason)
end

function support.fails(kind, value, message, actual)
  assert.is_nil(value, ("expected %s, but the call succeeded"):format(kind))
  assert.equal(kind, actual, message)
  assert.equal(kind .. ": ", message:sub(1, #kind + 2))
  return message
end

-- Asserts that the call raises a message that holds `text`.
function support.raises(text, fn, ...)
  local returned, message = pcall(fn, ...)
  assert.is_false(returned, "expected an error with: " .. text)
  assert.matches(text, message, 1, true)
end

-- The device for specs that hold on every device: GPUMEM_DEVICE, or else a fresh simulator.
function support.device(seed)
  local name = os.getenv("GPUMEM_DEVICE") or "sim"
  if name == "sim" then
    return assert(gpumem.simulator { seed = seed })
  end
  local device = assert(gpumem.device(name))
  device:clear_findings()
  return device
end

-- How many more times each driver call was made while `fn` ran.
function support.calls_during(sim, fn)
  local before, made = sim:calls(), {}
  fn()
  for call, count in pairs(sim:calls()) do
    made[call] = count ~= before[call] and count - (before[call] or 0) or nil
  end
  return made
end

return support
