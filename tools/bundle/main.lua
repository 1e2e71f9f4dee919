-- main.lua ROOT SCRATCH ARGUMENT...: the work of the bundle's `check`. This process never loads the
-- driver, and writes the result again after each step, so whatever happens loses one step at most.

local argparse = require "argparse"
local describe_machine = require "tools.bundle.machine"
local jobs = require "tools.bundle.jobs"
local list_parts = require "tools.bundle.parts"
local result = require "tools.bundle.result"
local system = require "system"

-- Under eight minutes, with the time that a step which ignores its signal can add.
local SECONDS = 465
local SECONDS_TO_IDENTIFY = 25
local MOST_BYTES_OF_A_STEP = 200000

local place = { root = arg[1], scratch = arg[2] }
local started = system.monotime()

local function refuse(message)
  io.stderr:write("check: ", message, "\n")
  os.exit(2)
end

local function parse_arguments()
  local parser = argparse("check", "Check gpumem on this machine's first GPU.",
    "CUDA_VISIBLE_DEVICES chooses another GPU.")
  parser:argument("result", "The file to write. Default: gpumem-result-TIME.txt, here."):args("?")
  parser:option("--only", "Run only the steps that have this in their names."):argname("<text>")
  parser:option("--seconds", "The time for all of it.", tostring(SECONDS)):convert(tonumber)
  local parsed, options = parser:pparse { table.unpack(arg, 3) }
  if not parsed then
    refuse(options .. "; see --help")
  elseif options.seconds < 10 or options.seconds > 86400 then
    refuse("--seconds must be from 10 to 86400")
  end
  return options
end

local function choose_path(wanted)
  local name = os.date("gpumem-result-%Y%m%d-%H%M%S.txt") --[[@as string]]
  local beside_scratch = place.scratch:gsub("[^/]*$", "") .. name
  local why
  for _, path in ipairs(wanted and { wanted } or { name, beside_scratch }) do
    local file <close>, message = io.open(path, "a")
    if file then
      return path
    end
    why = message
  end
  return refuse("cannot write " .. tostring(why))
end

local function shortened(text)
  local half = MOST_BYTES_OF_A_STEP // 2
  return #text <= 2 * half and text or text:sub(1, half) .. "\n[...]\n" .. text:sub(-half)
end

---@param step bundle.Step
---@param ending bundle.Ending
local function conclude(step, ending)
  local status = ending.status
  step.seconds, step.text = ending.seconds, ending.stdout
  step.outcome = not status and "TIMED OUT" or status == 0 and "passed"
    or status > 128 and "CRASHED" or "FAILED"
  if step.digest then
    step:digest(ending)
  end
  if step.outcome == "CRASHED" then
    step.remark = ("signal %d%s"):format(status - 128, step.remark and "; " .. step.remark or "")
  end
  local is_only_progress = step.benchmarks and step.outcome == "passed"
  step.text = shortened(step.text .. (is_only_progress and "" or "\n" .. ending.stderr))
end

---@param part bundle.Part
---@param seconds number For the whole run.
---@param machine bundle.Machine
---@param on_end fun(step: bundle.Step)
local function run_part(part, seconds, machine, on_end)
  local running, count, position = {}, 0, 1
  while count > 0 or part.steps[position] do
    local step = count < part.at_once and part.steps[position]
    local left = started + part.ends_by * seconds - system.monotime()
    if not step then
      system.sleep(0.02)
    elseif step.faults and machine.may_be_under_mps then
      step.outcome, step.remark = "skipped", "under MPS, a fault would end other clients' work"
      on_end(step)
    elseif left < 1 then
      step.outcome, step.remark = "NOT RUN", "no time was left; raise --seconds"
      on_end(step)
    else
      running[step] = jobs.start(place, step.words, math.min(left, part.each * seconds))
      count = count + 1
    end
    position = position + (step and 1 or 0)
    for each, job in pairs(running) do
      local ending = job:poll()
      if ending then
        running[each], count = nil, count - 1
        conclude(each, ending)
        on_end(each)
      end
    end
  end
end

---Without a GPU, only the doctor runs: it says what is wrong.
---@return bundle.Part[] parts, bundle.Step[] steps
local function choose_steps(machine, only)
  local parts, steps = list_parts(place.root, machine), {}
  if not machine.has_gpu then
    return { parts[1] }, parts[1].steps
  end
  for _, part in ipairs(parts) do
    local chosen = {}
    for _, step in ipairs(part.steps) do
      chosen[#chosen + 1] = step.name:find(only or "", 1, true) and step
    end
    part.steps = chosen
    table.move(chosen, 1, #chosen, #steps + 1, steps)
  end
  return parts, steps
end

local options = parse_arguments()
local machine = describe_machine(place, SECONDS_TO_IDENTIFY)
local parts, steps = choose_steps(machine, options.only)
if #steps == 0 then
  refuse(("no step has '%s' in its name"):format(options.only))
end
local path = assert(choose_path(options.result))
local run = { machine = machine, steps = steps, only = machine.has_gpu and options.only or nil }

io.stdout:setvbuf("line")
for position = 1, 2 do
  print(("%-10s %s"):format(table.unpack(machine.facts[position])))
end
print(("%-10s %s\n"):format("Result", path))
result.write(path, run)
if machine.has_gpu then
  jobs.start(place, { "lua5.4", "tools/bundle/identify.lua", "hold" }, options.seconds)
end
for _, part in ipairs(parts) do
  run_part(part, options.seconds, machine, function(step)
    result.write(path, run)
    print(result.line(step))
  end)
end

run.seconds = system.monotime() - started
local verdict, passed = result.verdict(run)
print("\n" .. verdict)
local written, message = result.write(path, run)
if not written then
  refuse("cannot write " .. tostring(message))
end
os.exit(passed)
