-- What the bundle runs: five parts, each a list of steps, and how to read what a step prints.

local json = require("gpumem")._internal.json
local lfs = require "lfs"

--- Times are shares of the whole run's. What a part does not use goes to the next.
---@class bundle.Part
---@field steps bundle.Step[]
---@field ends_by number
---@field each number The most that one step gets.
---@field at_once integer

---@class bundle.Step
---@field name string
---@field words string[]
---@field faults? boolean It makes a kernel fault on purpose.
---@field digest? fun(step: bundle.Step, ending: bundle.Ending) Sets the next three.
---@field remark? string
---@field text? string
---@field benchmarks? table What `bench/run.lua --json` printed.
---@field outcome? "passed"|"skipped"|"FAILED"|"CRASHED"|"TIMED OUT"|"NOT RUN"
---@field seconds? number

local LUA = "lua5.4"

-- Each of their specs starts a process, which takes a GPU most of a second. They go first.
local SLOW_SPECS = { "spec/builtin_scenarios_spec.lua", "spec/cli/prune_spec.lua" }

local function digest_probe(step, ending)
  step.remark = ending.stdout:match("\n(%d+ questions to [^\n]*)")
end

local function digest_specs(step, ending)
  local counts, kept, running = { started = 0, passed = 0, failed = 0, skipped = 0 }, {}, nil
  for line in ending.stdout:gmatch("[^\n]+") do
    local word, name = line:match("^@(%l+) (.*)")
    if counts[word] then
      counts[word], running = counts[word] + 1, word == "started" and name or nil
    end
    if word ~= "started" and word ~= "passed" then
      kept[#kept + 1] = counts[word] and word .. ": " .. name or line
    end
  end
  step.text = table.concat(kept, "\n")
  step.remark = ("%d passed, %d failed, %d skipped%s"):format(counts.passed, counts.failed,
    counts.skipped, running and "; it ended in: " .. running or "")
  if step.outcome == "passed" and (running or counts.passed == 0) then
    step.outcome = not running and counts.skipped > 0 and "skipped" or "FAILED"
  end
end

local function digest_benchmark(step, ending)
  local results = json.decode(ending.stdout)
  if type(results) ~= "table" or not results.cases then
    return
  end
  local remarks = {}
  for _, case in ipairs(results.cases) do
    remarks[#remarks + 1] = case.failed or case.skipped
      or case.missing and ("skipped %s: %s"):format(case.peer_name, case.missing)
      or case.met == false and not results.caution and "missed a target" or nil
  end
  step.benchmarks, step.text, step.remark = results, "", remarks[1]
end

local function find_specs(root, folder, found)
  for name in lfs.dir(root .. "/" .. folder) do
    local path = folder .. "/" .. name
    if name:find("_spec%.lua$") then
      table.insert(found, path)
    elseif not name:find("^%.") and lfs.attributes(root .. "/" .. path, "mode") == "directory" then
      find_specs(root, path, found)
    end
  end
  return found
end

-- A process for each file, so that a poisoned context spoils only that one.
local function spec_steps(root)
  local paths, rank, steps = find_specs(root, "spec", {}), {}, {}
  for position, path in ipairs(SLOW_SPECS) do
    rank[path] = tostring(position)
  end
  table.sort(paths, function(a, b)
    return (rank[a] or a) < (rank[b] or b)
  end)
  for i, path in ipairs(paths) do
    steps[i] = { name = path, digest = digest_specs, faults = path:find("poison") ~= nil,
      words = { LUA, "spec/runner.lua", "-o", "tools/bundle/spec_output.lua", path } }
  end
  return steps
end

-- The C interfaces. alloc_test writes in its current folder, and the bundle may be read-only.
local function c_steps(root)
  local function step(name, ...)
    return { name = name, words = { "sh", "-c", 'cd "$TMPDIR" && exec "$@"', "sh",
      root .. "/spec/host/" .. name, "cuda", ... } }
  end
  return { step "dlpack_test", step("alloc_test", root .. "/examples/traces/distilgpt2_train.csv") }
end

local function scenario_steps()
  local steps = {}
  for i, name in ipairs(require("gpumem.scenario.builtins").names()) do
    steps[i] = { name = "scenario " .. name, faults = name:find("poison") ~= nil,
      words = { LUA, "bin/gpumem", "run", name, "--device", "cuda" } }
  end
  return steps
end

local function benchmark_steps(root, is_hardware)
  local steps = {}
  for i, row in ipairs(require "bench.rows.gpu") do
    steps[i] = { name = "bench " .. row.name, digest = digest_benchmark, words = { LUA,
      "bench/run.lua", "--build", root, "--json", row.name, not is_hardware and "--smoke" or nil } }
  end
  return steps
end

---@param root string
---@param machine bundle.Machine
---@return bundle.Part[]
return function(root, machine)
  local probe = { name = "doctor --probe", digest = digest_probe,
    words = { LUA, "bin/gpumem", "doctor", "--probe", "--device", "cuda", "--timeout", "20" } }
  return {
    { steps = { probe }, ends_by = 0.25, each = 0.2, at_once = 1 },
    { steps = spec_steps(root), ends_by = 0.6, each = 0.35, at_once = machine.room_for },
    { steps = c_steps(root), ends_by = 0.65, each = 0.08, at_once = 1 },
    { steps = scenario_steps(), ends_by = 0.75, each = 0.08, at_once = 1 },
    { steps = benchmark_steps(root, machine.is_hardware), ends_by = 1, each = 0.2, at_once = 1 },
  }
end
