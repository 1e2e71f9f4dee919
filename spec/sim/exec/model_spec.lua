-- Random work on two executors of a simulator, against a model of storage that knows nothing of
-- streams. The simulator finds any ordering that is missing.

local gpumem = require "gpumem"
local helpers = require "spec.exec.helpers"
local support = require "spec.support"

local R = gpumem.resource
local FP, SLOTS = "FailedPrecondition", 6
local RESOURCES = { R.pool, R.async, R.direct, function(sim) return R.guard(R.pool(sim)) end }

-- A cell is the model of one storage: { storage, value, failed, plan }. No value is uninitialized.
local function allows(cell, needs_contents, may_heal, plan)
  if cell.plan then
    return cell.plan == plan
  elseif cell.failed then
    return may_heal and not needs_contents
  end
  return cell.value ~= nil or not needs_contents
end

local function expect(allowed, ...)
  if allowed then
    assert(...)
  else
    support.fails(FP, ...)
  end
  return allowed
end

local function apply(step)
  local to = step.to
  to.value, to.failed = (step.from and step.from.value or 0) + step.amount, false
end

local World = {}
World.__index = World

local function any(list)
  return list[math.random(#list)]
end

function World:issue(step)
  local plan = self.capturing
  if not plan then
    return apply(step)
  end
  for _, cell in ipairs { step.to, step.from } do
    if plan.needs[cell] == nil then
      plan.needs[cell] = cell == step.from
    end
  end
  step.to.plan, plan[#plan + 1] = plan, step
end

function World:executor()
  return self.capturing and self.capturing.exec or any(self.executors)
end

function World:make()
  local slot, cell = math.random(SLOTS), {}
  if math.random(2) == 1 then
    cell.value = math.random(99)
    cell.storage = helpers.words(self:executor(), { cell.value })
  else
    cell.storage = helpers.blank(self:executor(), 1)
  end
  if math.random(2) == 1 then
    self.cells[slot].storage:close()
  end
  self.cells[slot] = cell
  table.insert(self.capturing and self.capturing.made or {}, cell)
end

function World:launch(exec)
  local step = { from = math.random(4) > 1 and any(self.cells) or nil, to = any(self.cells),
    amount = math.random(9) }
  local allowed = allows(step.to, false, false, self.capturing)
    and (not step.from or allows(step.from, true, false, self.capturing))
  if expect(allowed, self.shift(exec or self:executor(), step.from and step.from.storage,
    step.to.storage, step.amount)) then
    self:issue(step)
    assert.equal("recorded", step.to.storage:state())
    return step
  end
end

function World:write()
  local step = { to = any(self.cells), amount = math.random(99) }
  local storage, filling = step.to.storage, math.random(2) == 1
  local put, value = filling and "fill" or "write", filling and step.amount or { step.amount }
  if expect(allows(step.to, false, true, self.capturing), storage[put](storage, value)) then
    self:issue(step)
  end
end

function World:read()
  local cell = any(self.cells)
  local values, message, kind = cell.storage:read()
  if expect(allows(cell, true) and not self.capturing, values, message, kind) then
    assert.same({ cell.value }, values)
  end
end

function World:observe()
  local cell = any(self.cells)
  local state = cell.storage:state()
  local expected = cell.plan and (cell.plan == self.capturing and "recorded" or "captured")
    or cell.failed and "failed" or not cell.value and "uninitialized"
  assert(state == expected or not expected and ("ready recorded submitted"):find(state), state)
end

function World:reuse()
  local cell = any(self.cells)
  if cell.storage:state() == "ready" and cell.storage:reuse() then
    cell.value = nil
  end
end

function World:flush()
  local exec = any(self.executors)
  expect(not self.capturing, exec[any { "flush", "synchronize" }](exec))
end

local function drop(plan)
  for cell in pairs(plan.needs) do
    cell.plan = cell.plan ~= plan and cell.plan or nil
  end
  for _, cell in ipairs(plan.made) do
    cell.failed = true
  end
end

function World:capture()
  local plan, raises = { exec = any(self.executors), needs = {}, made = {} }, math.random(4) == 1
  self.capturing = plan
  local ok, result = pcall(plan.exec.capture, plan.exec, function()
    for _ = 1, math.random(5) do
      self[any { "make", "launch", "launch", "launch", "write", "read", "observe", "flush" }](self)
    end
    assert(not raises, "on purpose")
  end)
  self.capturing, plan.handle = nil, result
  if ok then
    table.insert(self.plans, plan)
  else
    assert.matches("on purpose", tostring(result))
    drop(plan)
  end
end

local function submit(plan)
  local allowed = true
  for cell, needs_contents in pairs(plan.needs) do
    local underneath = cell.plan == plan and { value = cell.value, failed = cell.failed } or cell
    allowed = allowed and allows(underneath, needs_contents, true)
  end
  if expect(allowed, plan.handle:submit()) then
    plan.made = {}
    for _, step in ipairs(plan) do
      step.to.plan = nil
      apply(step)
    end
  end
end

function World:submit()
  if self.plans[1] then
    submit(any(self.plans))
  end
end

function World:drop()
  local plan = table.remove(self.plans, 1)
  if plan then
    plan.handle:close()
    drop(plan)
  end
end

function World:fail_a_launch()
  for _, exec in ipairs(self.executors) do
    assert(exec:flush())
  end
  local exec = any(self.executors)
  local step = self:launch(exec)
  if step then
    self.sim:inject { call = "cuLaunchKernel", error = "OUT_OF_MEMORY" }
    support.fails("OutOfMemory", exec:flush())
    step.to.failed = true
  end
end

-- Without its event a batch is late to be tracked, but nothing is lost.
function World:fail_an_event()
  local exec = any(self.executors)
  assert(exec:flush())
  self:launch(exec)
  self.sim:inject { call = "cuEventRecord", error = "UNKNOWN" }
  support.fails("Driver", exec:flush())
end

function World:replace_executor()
  local i = math.random(2)
  assert(self.executors[i]:close())
  self.executors[i] = assert(gpumem.executor(self.sim, { resource = self.memory }))
end

local ACTIONS = { "make", "make", "launch", "launch", "launch", "launch", "launch", "write",
  "write", "read", "read", "observe", "observe", "reuse", "flush", "capture", "submit", "submit",
  "drop", "fail_a_launch", "fail_an_event", "replace_executor" }

local function play(seed)
  math.randomseed(seed)
  local sim <close> = assert(gpumem.simulator { seed = seed })
  local world = setmetatable({ sim = sim, memory = RESOURCES[seed % #RESOURCES + 1](sim),
    shift = helpers.shifter(sim), executors = {}, cells = {}, plans = {} }, World)
  for i = 1, 2 do
    world.executors[i] = assert(gpumem.executor(sim, { resource = world.memory }))
  end
  for i = 1, SLOTS do
    world.cells[i] = { storage = helpers.words(any(world.executors), { i }), value = i }
  end
  for _ = 1, 300 do
    world[any(ACTIONS)](world)
  end
  for _, exec in ipairs(world.executors) do
    assert(exec:close())
  end
  world.cells, world.plans = nil, nil
  collectgarbage()
  assert.same({ 0, {} }, { world.memory:stats().live_blocks, sim:findings() })
end

describe("storage follows its model", function()
  for seed = 1, tonumber(os.getenv("GPUMEM_SPEC_SEEDS")) or 24 do
    it("with seed " .. seed, function()
      play(seed)
    end)
  end
end)
