local gpumem = require "gpumem"
local reports = require "spec.report.support"
local scenario = require "gpumem.scenario"
local support = require "spec.support"

local PHASES = {
  { name = "load", moment = 0 }, { name = "race <b>", moment = 1 }, { name = "end", moment = 3 },
}

describe("a report of a run", function()
  it("has its blocks, reserved bytes, phases, findings and failure", function()
    local result = assert(scenario.run(reports.racy_scenario()))
    local path = reports.write(result)
    local facts, packed = reports.facts(path), reports.unpack(path)
    assert.same(PHASES, facts.phases)
    assert.same({ {
      title = "Seed 0, in phase 'race <b>'", moment = 3,
      message = result.failures[1].message, command = result.failures[1].command,
    } }, facts.failures)
    assert.same({ "Race in weights, in phase 'race <b>'", 3 },
      { facts.findings[1].title, facts.findings[1].moment })
    assert.same({ "weights", "scratch" }, { packed.blocks[1].tag, packed.blocks[2].tag })
    assert.same({ { 1, 8 << 20 } }, packed.layouts[1].reserved)
    assert.same(facts, reports.facts(reports.write(result)))
  end)

  it("marks a phase at its own event after a long run of records", function()
    local facts = reports.facts(reports.write(scenario.run(function(run)
      local memory = run:watch(gpumem.resource.pool(run.device))
      for _, phase in ipairs { { "long", 200 }, { "short", 5 }, { "last", 1 } } do
        run:phase(phase[1])
        for _ = 1, phase[2] do
          memory:allocate(100):free()
        end
      end
    end)))
    assert.same({ 400, 410 }, { facts.phases[2].moment, facts.phases[3].moment })
  end)

  it("shows the first run that failed, and lists every failure", function()
    local facts = reports.facts(reports.write(scenario.run(function(run)
      local _ <close> = run:watch(gpumem.resource.pool(run.device)):allocate(100 + run.seed)
      assert(run.seed < 2, "too high")
    end, { seeds = 4 })))
    assert.equal("4 runs on sim; shown is the first that failed, with seed 2", facts.subtitle)
    assert.equal("102 B", facts.tiles[2].value)
    assert.same({ "Seed 2", "Seed 3" }, { facts.failures[1].title, facts.failures[2].title })
  end)

  it("counts a block once if its resource stands on another that is watched", function()
    local path = reports.write(scenario.run(function(run)
      local pool = run:watch(gpumem.resource.pool(run.device))
      run:watch(gpumem.resource.budget(pool, 100)):allocate(1):free()
    end))
    assert.same({ 2, {} }, { reports.unpack(path).events, reports.facts(path).notes })
  end)

  it("says where its records end, and marks nothing beyond", function()
    local result = scenario.run(reports.racy_scenario(), { records = 2 })
    local facts = reports.facts(reports.write(result))
    assert.same({ PHASES[1], PHASES[2] }, facts.phases)
    assert.is_nil(facts.failures[1].moment)
    assert.matches("only the first 2 records", facts.notes[1])
  end)

  it("gives the verdict, and why, if it has no charts", function()
    local function two_cards(run)
      local _ <close> = run:watch(gpumem.resource.pool(gpumem.simulator())):allocate(1)
      local _ <close> = run:watch(gpumem.resource.pool(gpumem.simulator())):allocate(2)
    end
    for why, result in pairs {
      ["run:watch"] = scenario.run(function() end),
      ["no run left any records"] = scenario.run(two_cards, { records = 0 }),
      ["is allocated while it is live"] = scenario.run(two_cards),
    } do
      local facts = reports.facts(reports.write(result))
      assert.equal("Passed", facts.verdict.text)
      assert.matches(why, facts.notes[1], 1, true)
    end
  end)

  it("comes from --report, whether or not the run passes", function()
    local file = reports.racy_scenario()
    for seed, status in pairs { [0] = 1, [1] = 0 } do
      local path = support.temp_path("report.html")
      local run = support.cli("run", file, "--seed", seed, "--report", path)
      assert.same({ status, "" }, { run.status, run.stderr })
      assert.matches("Report: " .. path, run.stdout, 1, true)
      local facts = reports.facts(path)
      assert.same({ status == 0, PHASES }, { facts.verdict.passed, facts.phases })
    end
    assert.equal(2, support.cli("run", file, "--report", file).status)
  end)
end)
