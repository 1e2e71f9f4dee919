-- When a pruner prunes, and how far.

local fields = require "gpumem.prune.fields"
local misuse = require "gpumem.internal.misuse"
local values = require "gpumem.internal.values"

local TYPE = { name = "type" }
local START = { name = "start_step", rule = fields.STEP, default = 0 }
local END = { name = "end_step", rule = fields.STEP }
local FINAL = { name = "final_sparsity", rule = fields.FRACTION }

---@type table<string, gpumem.prune.Field[]>
local FIELDS = {
  one_shot = { TYPE, { name = "step", rule = fields.STEP, default = 0 } },
  gradual = {
    TYPE, START, END, { name = "initial_sparsity", rule = fields.FRACTION, default = 0.0 }, FINAL,
    { name = "frequency", rule = fields.STEP, default = 1 },
  },
  cubic = { TYPE, START, END, FINAL },
}

---@class gpumem.ScheduleFields
---@field type? "one_shot"|"gradual"|"cubic"
---@field step? integer Of one_shot.
---@field start_step? integer
---@field end_step? integer
---@field initial_sparsity? number Of gradual.
---@field final_sparsity? number
---@field frequency? integer Of gradual. 0 prunes at the start and the end only.

---@class gpumem.Schedule: gpumem.ScheduleFields
local Schedule = { __name = "gpumem.schedule" }
Schedule.__index = Schedule

---The first and last step that prune, and the distance between those that do.
---@param self gpumem.Schedule
---@return integer first, integer last, integer stride
local function span(self)
  local first, last = self.step or self.start_step, self.step or self.end_step
  if type(first) ~= "number" or type(last) ~= "number"
    or not fields.STEP.holds(self.frequency or 1) then
    error(select(2, self:validate()), 3)
  end
  return first, last, self.frequency == 0 and math.max(last - first, 1) or self.frequency or 1
end

---For one_shot, 1.0 stands for the whole of the config's target.
---@param step integer
---@return number
function Schedule:sparsity_at_step(step, ...)
  misuse.no_more(1, ...)
  misuse.expect(step, "number", "the step")
  local first, last = span(self)
  local initial, final = self.initial_sparsity or 0, self.step and 1 or self.final_sparsity
  if type(initial) ~= "number" or type(final) ~= "number" then
    error(select(2, self:validate()), 2)
  end
  if step < first or step >= last then
    return (step < first and initial or final) + 0.0
  end
  local progress = (step - first) / (last - first)
  if self.type == "cubic" then
    return final * (1 - (1 - progress) ^ 3)
  end
  return initial + progress * (final - initial)
end

---@param step integer
---@return boolean
function Schedule:should_prune_at_step(step, ...)
  misuse.no_more(1, ...)
  misuse.expect(step, "number", "the step")
  local first, last, stride = span(self)
  return first <= step and step <= last and (step == last or (step - first) % stride == 0)
end

---@return integer
function Schedule:num_pruning_steps(...)
  misuse.no_more(0, ...)
  local first, last, stride = span(self)
  return last < first and 0 or (last - first - 1) // stride + 2
end

---@param step integer
---@return boolean
function Schedule:is_complete(step, ...)
  misuse.no_more(1, ...)
  misuse.expect(step, "number", "the step")
  local _, last = span(self)
  return step > last
end

---@return true? ok, string? message, gpumem.Kind? kind
function Schedule:validate(...)
  misuse.no_more(0, ...)
  if not FIELDS[self.type] then
    return fields.refuse("schedule.type", "one_shot, gradual or cubic", self.type)
  end
  local valid, message, kind = fields.validate(FIELDS[self.type], self, "schedule.")
  if not valid then
    return nil, message, kind
  elseif self.end_step and self.end_step <= self.start_step then
    return fields.refuse("schedule.end_step", ("above start_step (%d)"):format(self.start_step),
      self.end_step)
  end
  return true
end

function Schedule:__tostring()
  local parts = {}
  for _, field in ipairs(FIELDS[self.type] or {}) do
    parts[#parts + 1] = field ~= TYPE and ("%s %s"):format(field.name, self[field.name]) or nil
  end
  return ("gpumem.schedule: %s (%s)"):format(self.type, table.concat(parts, ", "))
end

local schedule = {}

---The last step that prunes and is not after `step`.
---@param self gpumem.Schedule
---@param step number
---@return number?
function schedule.latest_step(self, step)
  local first, last, stride = span(self)
  return step >= last and last or step >= first and step - (step - first) % stride or nil
end

---A schedule from its fields and `type`. A wrong type is left for `validate` to name.
---@param given table
---@return gpumem.Schedule? schedule, string? unknown_field
function schedule.from_fields(given)
  if not FIELDS[given.type] then
    return setmetatable({ type = given.type }, Schedule), nil
  end
  local taken, unknown = fields.take(FIELDS[given.type], given, "schedule.")
  return taken and setmetatable(taken, Schedule), unknown
end

---@param name string
---@return fun(fields?: gpumem.ScheduleFields, ...): gpumem.Schedule
local function constructor(name)
  return function(given, ...)
    misuse.no_more(1, ...)
    misuse.expect(given == nil and {} or given, "table", "a schedule's fields")
    local typed = { type = name }
    for key, value in pairs(given or {}) do
      typed[key] = value
    end
    if typed.type ~= name then
      error(("schedule.%s was given the type %s"):format(name, values.show(typed.type)), 2)
    end
    local made, unknown = schedule.from_fields(typed)
    return made or error(unknown, 2)
  end
end

schedule.constructors = {
  one_shot = constructor("one_shot"),
  gradual = constructor("gradual"),
  cubic = constructor("cubic"),
}

return schedule
