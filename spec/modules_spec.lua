-- What a module exports must work in every later release, so a name is added here on purpose.

local support = require "spec.support"

local EXPORTS = {
  gpumem = [[cache cache_file device devices executor resource.async resource.budget
    resource.custom resource.direct resource.faulty resource.guard resource.logging resource.pool
    simulator
    sink.callback sink.csv sink.jsonl sink.memory sink.null sink.ring thread version worker]],
  ["gpumem.golden"] = [[check_config check_schedule compare config_traces evaluate load
    performance_assertions save schedule_traces]],
  ["gpumem.npy"] = "load save",
  ["gpumem.prune"] = [[config layer load_config pruner schedule.cubic schedule.gradual
    schedule.one_shot]],
  ["gpumem.report"] = "write",
  ["gpumem.safetensors"] = "open save",
  ["gpumem.scenario"] = "exec list run",
  ["gpumem.trace"] = "load new replay",
}

local function add_names(names, prefix, container)
  for key, value in pairs(container) do
    if type(value) ~= "table" then
      table.insert(names, prefix .. key)
    elseif key ~= "_internal" then
      add_names(names, prefix .. key .. ".", value)
    end
  end
  return names
end

describe("the module", function()
  for module, expected in pairs(EXPORTS) do
    it(module .. " exports only what is meant to last", function()
      local names = add_names({}, "", require(module))
      table.sort(names)
      assert.equal((expected:gsub("%s+", " ")), table.concat(names, " "))
    end)
  end

  it("of each name sets no global and prints nothing as it loads", function()
    local source = { 'setmetatable(_G, { __newindex = function(_, name) error(name) end })' }
    for module in pairs(EXPORTS) do
      table.insert(source, ("require %q"):format(module))
    end
    assert.same({ status = 0, stdout = "", stderr = "" }, support.lua(table.concat(source, "\n")))
  end)
end)
