-- run.lua SEED [SHARE]: calls each function with bad arguments, and prints what is wrong with the
-- outcomes. It puts each bad value in each place, or one in SHARE of them. Strings may be taken for
-- paths, so run it in an empty folder. The file `calling` there names the function being called.

local examples = require "spec.sim.misuse.examples"
local gpumem = require "gpumem"
local surface = require "spec.support.surface"
local values = require "gpumem.internal.values"
local worlds = require "spec.sim.misuse.world"

local SEED, SHARE = tonumber(arg[1]), tonumber(arg[2]) or 1
local RANDOM_CALLS = 32 // SHARE

-- These take over the process or its descriptors, start programs, or fault on purpose.
local LEFT_OUT =
  { serve = true, divert_stdout = true, write_descriptor = true, ask = true, supervise = true }

local VARIADIC = { ["gpumem.thread"] = true, ["worker:call"] = true, ["stream:launch"] = true,
  ["executor:launch"] = true, ["storage:get"] = true }

local function write(path, text)
  local file <close> = assert(io.open(path, "w"))
  assert(file:write(text))
end

local function plain_values()
  local cycle, deep = {}, {}
  cycle[1], cycle.self = cycle, cycle
  for _ = 1, 300 do
    deep = { deep }
  end
  return table.pack(nil, true, false, 0, -1, 1, 0.5, 256, 1 << 31, (1 << 32) + 1, 1 << 62,
    math.maxinteger, math.mininteger, 2 ^ 63, 1e308, 5e-324, math.huge, -math.huge, 0 / 0,
    "", "word", "7", "-1MiB", "9999999999PiB", "nul\0", "\xff%s%n", ("long"):rep(2000),
    {}, { 1, nil, 3 }, { 1 << 32, 1 << 32 }, { unknown = 1 }, { [{}] = {} }, cycle, deep,
    error, coroutine.create(print), io.stdin, debug.upvalueid(write, 1))
end

-- Each is { what, function(world) }, which gives the value.
local function bad_values()
  local list, plain = {}, plain_values()
  for i = 1, plain.n do
    list[i] = { values.show(plain[i]):sub(1, 20) .. " #" .. i, function() return plain[i] end }
  end
  for _, kind in ipairs(values.sorted_keys(worlds.makers)) do
    local closed, foreign = worlds.new()[kind], worlds.new()
    if closed.close then
      closed:close()
      list[#list + 1] = { "a closed " .. kind, function() return closed end }
    end
    list[#list + 1] = { "another device's " .. kind, function()
      foreign = tostring(foreign[kind]):find("closed") and worlds.new() or foreign
      return foreign[kind]
    end }
  end
  list[#list + 1] = { "a freed block", function(world)
    local block = assert(world.resource:allocate(64))
    return block:free() and block
  end }
  return list
end

local function all_functions()
  local found = surface.functions()
  for name, method in pairs(surface.methods()) do
    found[name] = method
  end
  for name in ("golden npy prune report safetensors scenario trace"):gmatch("%S+") do
    surface.walk(found, name, require("gpumem." .. name))
  end
  for _, kind in ipairs { "config", "schedule", "pruner", "tensor_file" } do
    surface.add_methods(found, kind, getmetatable(worlds.new()[kind]))
  end
  return found
end

local function good_arguments(name, world)
  local self, example = world[name:match("^(.*):") or ""], examples[name] or function() end
  return self and table.pack(self, example(world)) or table.pack(example(world))
end

-- The paths to each argument and each field in one, and to one argument more.
local function places_in(container, keys, path, places)
  for _, key in ipairs(keys) do
    local place = table.move(path, 1, #path, 1, {})
    place[#place + 1], places[#places + 1] = key, place
    local inner = container[key]
    if type(inner) == "table" and not getmetatable(inner) then
      local fields = values.sorted_keys(inner)
      places_in(inner, inner[1] and { 1 } or fields, place, places)
    end
  end
  return places
end

local function put(arguments, place, value)
  local container = arguments
  for i = 1, #place - 1 do
    container = container[place[i]]
  end
  container[place[#place]] = value
  arguments.n = math.max(arguments.n, place[1])
end

-- An error of Lua's own is no clear message, except for a method that is given a wrong `self`.
local function judge(name, has_wrong_self, returned, value, message, kind)
  if name:find("_internal", 1, true) then
    return nil
  elseif not returned then
    local text = tostring(value)
    local slip = text:find("attempt to %a+ .*%a value") and not has_wrong_self
      or text:find("attempt to compare") or text:find("stack overflow")
      or text:find("not enough memory")
    return slip and text or nil
  end
  local is_failure = value == nil and message ~= nil
  return is_failure and message:sub(1, #tostring(kind) + 2) ~= tostring(kind) .. ": " and message
end

local calls, problems = 0, {}

local function misuse(name, fn, bad)
  local world, devices = worlds.new(), {}
  local function call(spoil)
    local arguments = good_arguments(name, world)
    local self = arguments[1]
    local what = spoil(arguments)
    local outcome = table.pack(pcall(fn, table.unpack(arguments, 1, arguments.n)))
    local has_wrong_self = name:find(":") and arguments[1] ~= self
    local problem = judge(name, has_wrong_self, table.unpack(outcome, 1, 4))
    if problem and not problems[name] then
      problems[name] = true
      print(("%s with %s: %s"):format(name, what, problem))
    end
    calls = calls + 1
    -- An exported tensor keeps its storage until someone takes it.
    if name == "storage:dlpack" and outcome[1] and outcome[2] then
      assert(world.executor:from_dlpack(outcome[2]) or arguments[1] ~= world.storage)
    end
    -- A call that raises changes nothing, so its world must serve the next.
    if outcome[1] then
      devices[#devices + 1] = rawget(world, "second_handle")
      world = worlds.new()
    end
  end

  local arguments, positions = good_arguments(name, world), {}
  for i = 1, arguments.n + 1 do
    positions[i] = i
  end
  for _, place in ipairs(places_in(arguments, positions, {}, {})) do
    for _, value in ipairs(bad) do
      if math.random(SHARE) == 1 then
        call(function(spoiled)
          put(spoiled, place, value[2](world))
          return value[1] .. " at " .. table.concat(place, ".")
        end)
      end
    end
  end
  for _ = 1, RANDOM_CALLS do
    call(function(spoiled)
      local words = {}
      for position = math.random(2), math.random(2, 5) do
        local value = bad[math.random(#bad)]
        put(spoiled, { position }, value[2](world))
        words[#words + 1] = value[1] .. " at " .. position
      end
      return table.concat(words, ", ")
    end)
  end
  return devices
end

-- Gives a public function one argument too many, and then an option that none takes. The tables of
-- gpumem.golden are data, which may hold more than it reads.
local function check_strictness(name, fn)
  local kind = name:match("(.*):")
  if name:find("__") or name:find("_internal") or kind == "staged_file"
    or kind == "safetensors" then
    return
  end
  local arguments = good_arguments(name, worlds.new())
  local count = arguments.n
  local extra = examples[name] and count + 1 or 6
  arguments[extra] = "extra"
  local _, message = pcall(fn, table.unpack(arguments, 1, extra))
  message = tostring(message)
  local is_refused = message:find("too many arguments") or message:find("unexpected argument")
  if not is_refused and not VARIADIC[name] then
    print(("%s takes an extra argument: %s"):format(name, message))
  end
  for position = 1, name:find("^golden") and 0 or count do
    arguments = good_arguments(name, worlds.new())
    local options = arguments[position]
    if type(options) == "table" and not getmetatable(options) and not options[1] then
      options.unknown = 1
      local returned, result = pcall(fn, table.unpack(arguments, 1, count))
      if returned and result then
        print(("%s takes an unknown option in argument %d"):format(name, position))
      end
    end
  end
end

local function check_released(name, devices)
  collectgarbage()
  for _, device in ipairs(devices) do
    local info = device:info()
    if info and info.free_bytes ~= info.total_bytes then
      return print(name .. " leaks device memory")
    end
  end
end

local function count_descriptors()
  collectgarbage()
  return #assert(gpumem._internal.files.list("/proc/self/fd"))
end

math.randomseed(SEED)
write("trace.csv", "id,lower,upper,size\na,0,2,1024\n")
-- The Lua state keeps its cache of compiled code open.
worlds.new().device:compile("")
local functions, descriptors = all_functions(), count_descriptors()
local count, bad = 0, bad_values()
for _, name in ipairs(values.sorted_keys(functions)) do
  if not LEFT_OUT[name:match("_internal.*%.(.*)")] then
    write("calling", name)
    check_strictness(name, functions[name])
    check_released(name, misuse(name, functions[name], bad))
    count = count + 1
  end
end
bad = nil -- luacheck: no unused
if count_descriptors() > descriptors then
  print("descriptors leak")
end
print(("made %d calls of %d functions"):format(calls, count))
