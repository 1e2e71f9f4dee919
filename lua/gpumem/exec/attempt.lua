-- One run of a program on the stand-in driver.

local faults = require "gpumem.scenario.faults"
local files = require "gpumem.internal.files"
local judge = require "gpumem.exec.verdict"
local read_journal = require "gpumem.exec.journal"
local scope = require "gpumem.internal.scope"
local values = require "gpumem.internal.values"
local words = require "gpumem.internal.words"

local internal = require("gpumem")._internal

local LAST_OUTPUT_BYTES, LAST_OUTPUT_LINES = 4096, 10

local NEVER_USED = "%s never used CUDA, so nothing was checked. If it should have, see that it "
  .. "keeps LD_LIBRARY_PATH and LD_PRELOAD for its child processes"

---@class gpumem.exec.Order
---@field seed integer
---@field fault? gpumem.scenario.Fault
---@field timeout? number
---@field is_quiet? boolean Whether its output is shown only if it fails, and then only the end.
---@field log? "csv"|"jsonl" The format in which to log.
---@field take_logs? fun(verdict: gpumem.exec.Verdict, paths: string[]) Called while they exist.

---The loader's lists of paths will hold it, so it must be absolute and free of their syntax.
---@return string path Of a folder that does not exist yet.
local function name_folder()
  local parent = (os.getenv("TMPDIR") or ""):match("^/[^%s:;$]*$") or "/tmp"
  return files.join(parent, ("gpumem-run-%.0f-%p"):format(internal.clock() * 1e9, {}))
end

---@param folder string
local function remove(folder)
  for _, name in ipairs(internal.files.list(folder) or {}) do
    os.remove(files.join(folder, name))
  end
  os.remove(folder)
end

---@param list table[]
---@return string
local function list_injections(list)
  local parts = {}
  for i, injection in ipairs(list) do
    parts[i] = ("%s %d %d %s"):format(faults.in_driver(injection.call or "any"),
      injection.after or 0, math.min(injection.times or 1, math.maxinteger),
      injection.error or "OUT_OF_MEMORY")
  end
  return table.concat(parts, " ")
end

---@param folder string
---@param program string[]
---@param options gpumem.exec.Options
---@param order gpumem.exec.Order
---@return string[] arguments For the supervisor.
local function arguments_for(folder, program, options, order)
  local list = {
    folder, order.timeout and ("%de-3"):format(math.ceil(math.min(order.timeout, 1e9) * 1e3)) or "",
    options.cwd or "", order.is_quiet and folder .. "/output" or "",
  }
  for _, name in ipairs(values.sorted_keys(options.env or {})) do
    table.insert(list, name .. "=" .. options.env[name])
  end
  for _, setting in ipairs {
    "RUN=" .. folder,
    ("SEED=%s"):format(order.seed >= 0 and order.seed or order.seed & math.maxinteger),
    "MEMORY=" .. (options.memory and internal.parse_size(options.memory) or ""),
    "GPUS=" .. (options.gpus or ""),
    "INJECT=" .. list_injections(options.inject or {}),
    "FAIL=" .. list_injections { order.fault and faults.injection(order.fault) },
    "LOG=" .. (order.log or ""),
  } do
    table.insert(list, "GPUMEM_STANDIN_" .. setting)
  end
  table.insert(list, "--")
  return table.move(program, 1, #program, #list + 1, list)
end

---@param arguments string[]
---@return string? ending, string? message, gpumem.Kind? kind
local function run_to_end(arguments)
  local reply <close>, message, kind = internal.supervise(table.unpack(arguments))
  if not reply then
    return nil, message, kind
  end
  local text = ""
  -- A signal ends a read early, and Lua then raises if it was Ctrl-C.
  repeat
    local byte, failure = reply:read(1)
    text = text .. (byte or "")
  until not byte and not failure
  local ending = text:match("^([^\n]*)\n")
  if not ending or ending:find("^unstarted") then
    return values.fail("Io", "%s", ending and ending:match(" (.*)") or "its supervisor was killed")
  end
  return ending
end

---@param path string
---@return string? lines
local function last_output(path)
  local file <close> = io.open(path, "rb")
  local lines = {}
  if file then
    file:seek("set", math.max(file:seek("end") - LAST_OUTPUT_BYTES, 0))
    for line in file:read("a"):gmatch("[^\n]+") do
      table.insert(lines, "  " .. words.printable(line))
    end
  end
  return lines[1] and "Its output ended with:\n"
    .. table.concat(lines, "\n", math.max(#lines - LAST_OUTPUT_LINES + 1, 1))
end

---@param program string[]
---@param options gpumem.exec.Options
---@param order gpumem.exec.Order
---@return gpumem.exec.Verdict? verdict Nil if the program cannot run here.
---@return string? message
---@return gpumem.Kind? kind
return function(program, options, order)
  local folder = name_folder()
  local made, message, kind = internal.files.make_folder(folder)
  if not made then
    return nil, message, kind
  end
  local _ <close> = scope.on_exit(function() remove(folder) end)
  local ending
  ending, message, kind = run_to_end(arguments_for(folder, program, options, order))
  if not ending then
    return nil, message, kind
  end
  local journal = read_journal(folder .. "/journal")
  if journal.refusal then
    return nil, journal.refusal, journal.refusal:match("^%a+")
  elseif #journal.processes == 0 and ending == "exit 0" then
    return values.fail("InvalidArgument", NEVER_USED, program[1])
  end
  local verdict = judge(ending, journal, options, order.timeout)
  verdict.timed_out = ending == "timeout"
  verdict.fault_was_reached = order.fault and journal.injected ~= nil
  if #verdict.problems > 0 then
    verdict.problems[#verdict.problems + 1] = last_output(folder .. "/output")
  end
  if order.take_logs then
    local paths = {}
    for i, process in ipairs(journal.processes) do
      paths[i] = ("%s/%s.log"):format(folder, process.id)
    end
    order.take_logs(verdict, paths)
  end
  return verdict
end
