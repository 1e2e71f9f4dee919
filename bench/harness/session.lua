--- Chooses rows, runs them, and says on what machine.
local compare = require "bench.harness.compare"
local gpumem = require "gpumem"
local side = require "bench.harness.side"
local support = require "bench_support"

---@class bench.Options
---@field root string the checkout
---@field build string
---@field scratch string a folder that is removed at the end
---@field names string[]
---@field traces string[]
---@field has_default_traces? boolean
---@field smoke? boolean

--- A case with a `measure` of its own is no comparison of times, and goes to the table it names.
---@class bench.Row
---@field name string
---@field about string
---@field cases fun(options: bench.Options): table[]

local M = { FORMAT = "gpumem bench 1" }

local STAND_IN = "gpumem stand-in"

---@type bench.Row[]
local ROWS = {}
for _, file in ipairs {
  "allocation", "memory", "calls", "operations", "product", "tools", "gpu",
} do
  local rows = require("bench.rows." .. file)
  table.move(rows, 1, #rows, #ROWS + 1, ROWS)
end

local function is_named(row, name)
  return row.name == name or row.name:sub(1, #name + 1) == name .. "-"
end

local function find_gpu()
  local device <close>, message = gpumem.device "cuda"
  return device and device:info(), message
end

---@return bench.Row[]? rows
---@return table|string|nil gpu_or_message
local function choose(names)
  local gpu, no_gpu
  if #names == 0 then
    gpu = find_gpu()
    names = { gpu and "all" or "host" }
  end
  local chosen = {}
  for _, name in ipairs(names) do
    local found
    for _, row in ipairs(ROWS) do
      if name == "all" or is_named(row, name) or name == "host" and not is_named(row, "gpu") then
        chosen[row], found = true, true
      end
    end
    if not found then
      return nil, ("there is no row '%s'; try --list"):format(name)
    end
  end
  local rows = {}
  for _, row in ipairs(ROWS) do
    rows[#rows + 1] = chosen[row] and row
  end
  if not gpu and is_named(rows[#rows], "gpu") then
    gpu, no_gpu = find_gpu()
  end
  return not no_gpu and rows or nil, no_gpu or gpu
end

local function files_in(folder)
  local paths = {}
  local listing = side.output_of(side.command { "ls", folder } .. " 2>/dev/null")
  for name in listing:gmatch "[^\n]+" do
    paths[#paths + 1] = (name:match "%.csv$" or name:match "%.pickle$") and folder .. "/" .. name
  end
  return paths[1] and paths
end

local function find_traces(options)
  for _, path in ipairs(options.traces) do
    local trace <close>, message = require("gpumem.trace").load(path)
    if not trace then
      return nil, message
    end
  end
  return options.traces[1] and options.traces
    or not options.smoke and files_in(options.root .. "/../shared/data/traces")
    or files_in(options.root .. "/examples/traces")
    or {}
end

--- The cases of the chosen rows, each with its row's name.
local function plan(options)
  local traces, message = find_traces(options)
  if not traces then
    return nil, message
  end
  options.has_default_traces, options.traces = not options.traces[1], traces
  local rows, gpu = choose(options.names)
  if not rows then
    return nil, gpu
  end
  local cases = {}
  for _, row in ipairs(rows) do
    for _, case in ipairs(row.cases(options)) do
      case.row = row.name
      case.table = case.table or is_named(row, "gpu") and "gpu" or "speed"
      cases[#cases + 1] = case
    end
  end
  return cases, gpu
end

local function first_match(path, pattern)
  local file <close> = io.open(path)
  return file and file:read("a"):match(pattern)
end

local function describe_machine(gpu)
  return {
    processor = first_match("/proc/cpuinfo", "model name%s*: ([^\n]*)"),
    megahertz = tonumber(first_match("/proc/cpuinfo", "cpu MHz%s*: (%d+)") or ""),
    threads = tonumber(os.getenv "GPUMEM_THREADS" or support.processors()),
    system = first_match("/etc/os-release", 'PRETTY_NAME="([^"]*)"'),
    load = tonumber(first_match("/proc/loadavg", "^%S+") or ""),
    gpu = gpu and gpu.name,
    gpu_is_simulated = gpu and gpu.name == STAND_IN,
  }
end

--- Beside the built files, where the disk is the checkout's, unless that is read-only.
local function make_scratch(options)
  local make = side.command { "mktemp", "-d", "-p", options.build } .. " 2>/dev/null || mktemp -d"
  options.scratch = assert(side.output_of(make):match "[^\n]+", "cannot make a scratch folder")
  local function remove()
    os.execute(side.command { "rm", "-r", options.scratch })
  end
  return setmetatable({}, { __close = remove })
end

---@return string
function M.list()
  local lines = {}
  for i, row in ipairs(ROWS) do
    lines[i] = ("%-17s %s\n"):format(row.name, row.about)
  end
  return table.concat(lines)
end

---@param options bench.Options
---@return string[]? peers What tools/bench.sh must fetch for the chosen rows.
---@return string? message
function M.peers(options)
  options.scratch = ""
  local cases, message = plan(options)
  if not cases then
    return nil, message --[[@as string]]
  end
  local peers = {}
  for _, case in ipairs(cases) do
    peers[#peers + 1] = case.peer and case.peer.needs
  end
  return peers
end

---@param options bench.Options
---@return table? results
---@return string? message
function M.run(options)
  local _ <close> = make_scratch(options)
  local cases, gpu = plan(options)
  if not cases then
    return nil, gpu --[[@as string]]
  end
  local results = {
    format = M.FORMAT,
    version = gpumem.version,
    machine = describe_machine(gpu),
    smoke = options.smoke,
    cpu_time = options["cpu-time"],
    failures = 0,
    cases = {},
  }
  if options.smoke or results.machine.gpu_is_simulated then
    results.caution = results.machine.gpu_is_simulated
        and "The GPU rows ran on the stand-in driver: none of this is a GPU figure."
      or "A smoke run: its times are no figures."
  end
  local started = os.time()
  for i, case in ipairs(cases) do
    io.stderr:write(("[%d/%d] %s\n"):format(i, #cases, case.work))
    local result = { row = case.row, table = case.table, work = case.work }
    local ran, message = pcall(case.measure or compare.run, case, result, options)
    if not ran and tostring(message):find "interrupted!" then
      return nil, "interrupted"
    elseif not ran then
      result.failed, results.failures = tostring(message), results.failures + 1
    end
    results.cases[i] = result
  end
  results.seconds = os.time() - started
  return results
end

return M
