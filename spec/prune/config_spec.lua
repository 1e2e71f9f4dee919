local prune = require "gpumem.prune"
local support = require "spec.support"

local CUBIC = { type = "cubic", start_step = 0, end_step = 9, final_sparsity = 0.8 }

describe("a config", function()
  it("has defaults", function()
    assert.same({
      method = "magnitude",
      target_sparsity = 0.5,
      pattern = { type = "unstructured" },
      schedule = { type = "one_shot", step = 0 },
      skip_embed_layers = true,
    }, prune.config())
    assert.equal("gpumem.config: magnitude, 50% unstructured", tostring(prune.config {}))
  end)

  it("takes a schedule or its fields, and then aims at its final sparsity", function()
    local config = prune.config { schedule = CUBIC }
    assert.same(config, prune.config { schedule = prune.schedule.cubic(CUBIC) })
    assert.same(config, prune.config(config))
    assert.equal(0.8, config.target_sparsity)
    assert.equal(10, config.schedule:num_pruning_steps())
    assert.is_true(config:validate())
  end)

  it("takes short spellings", function()
    assert.equal("sparse_gpt", prune.config { method = "sparsegpt" }.method)
    assert.same({ type = "nm", n = 2, m = 4 }, prune.config { pattern = "2:4" }.pattern)
    assert.same({ type = "block", height = 8, width = 4 }, prune.config { pattern = "8x4" }.pattern)
    assert.same({ type = "row" }, prune.config { pattern = "row" }.pattern)
  end)

  it("is built from any values, and names the wrong one when validated", function()
    for _, case in ipairs {
      { "method", { method = "wnada" } },
      { "target_sparsity", { target_sparsity = 50 } },
      { "target_sparsity", { target_sparsity = 0 / 0 } },
      { "target_sparsity", { target_sparsity = "half" } },
      { "target_sparsity", { target_sparsity = 0.5, schedule = CUBIC } },
      { "pattern", { pattern = "2-4" } },
      { "pattern", { pattern = false } },
      { "pattern.type", { pattern = { n = 2, m = 4 } } },
      { "pattern.n", { pattern = "4:4" } },
      { "pattern.n", { pattern = "0:4" } },
      { "pattern.m", { pattern = { type = "nm", n = 2 } } },
      { "pattern.width", { pattern = { type = "block", height = 2, width = 0.5 } } },
      { "schedule", { schedule = "cubic" } },
      { "schedule.type", { schedule = { type = "linear", end_step = 3 } } },
      { "schedule.type", { schedule = CUBIC, pattern = "2:4" } },
      { "schedule.step", { schedule = { type = "one_shot", step = -1 } } },
      { "skip_embed_layers", { skip_embed_layers = "no" } },
    } do
      local message = support.fails("InvalidArgument", prune.config(case[2]):validate())
      assert.equal(case[1], message:match("^InvalidArgument: (%S+)"))
    end
  end)

  it("says what is unsupported", function()
    for text, fields in pairs {
      minitron_depth = { method = "minitron_depth" },
      ["pattern.type"] = { method = "sparse_gpt", pattern = "row" },
    } do
      assert.matches(text, support.fails("Unsupported", prune.config(fields):validate()))
    end
  end)

  it("raises on a misspelt field", function()
    support.raises("unknown field 'sparsity'; the fields are method, target_sparsity",
      prune.config, { sparsity = 0.5 })
    support.raises("'pattern.k'", prune.config, { pattern = { type = "nm", n = 2, k = 4 } })
    support.raises("'schedule.at'", prune.config, { schedule = { type = "one_shot", at = 1 } })
  end)
end)

describe("a config file", function()
  local function load(name, text)
    return prune.load_config(support.temp_file(name, text))
  end

  it("gives the same from JSON and YAML, and says which fields have no effect", function()
    local config = assert(prune.load_config("spec/fixtures/prune/config.yaml"))
    assert.same(config, prune.load_config("spec/fixtures/prune/config.json"))
    assert.is_true(config:validate())
    assert.equal("gpumem.config: wanda, 2:4", tostring(config))
    assert.same({ 1000, false }, { config.schedule.step, config.skip_embed_layers })
    assert.equal(3, #config:notes())
    assert.matches("fine_tune_lr has no effect", config:notes()[3])
  end)

  it("is told by its content when its name does not say", function()
    assert.equal("wanda", load("config", '\xEF\xBB\xBF {"method": "wanda"}').method)
    assert.equal("wanda", load("config", "method: wanda\r\n").method)
  end)

  it("reads YAML's numbers as people mean them, and an empty field as its default", function()
    assert.same(prune.config { pattern = "2:4", schedule = { type = "one_shot", step = 1000 } },
      load("a.yml", "method:\npattern: 2:4\nschedule: { type: one_shot, step: 01_000 }"))
  end)

  it("names itself and the misspelt field", function()
    assert.matches("a.yaml: unknown field 'target_sparsty'",
      support.fails("InvalidArgument", load("a.yaml", "target_sparsty: 0.5")))
    assert.matches("a.json: unknown field 'pattern.N'",
      support.fails("InvalidArgument", load("a.json", '{"pattern": {"type": "nm", "N": 2}}')))
  end)

  it("is refused if it gives a field twice", function()
    assert(load("a.yaml", "pattern: { type: row }\nschedule: { type: one_shot }\nmethod: method"))
    assert.matches("line 3: duplicate field 'n'",
      support.fails("Corrupt", load("a.yaml", "pattern:\n  n: 1\n  n: 2")))
    assert.matches("duplicate.*method",
      support.fails("Corrupt", load("a.json", '{"method": "wanda", "method": "magnitude"}')))
  end)

  it("is refused where a comma, a point or a missing space would change a value", function()
    for text, cause in pairs {
      ["{target_sparsity: 0,5}"] = "line 1: the comma in '0,5' ends the value of target_sparsity",
      ["schedule: {type: one_shot, step: 1,000}"] = "the comma in '1,000'",
      ["schedule: {type: cubic, final_sparsity: 0, 75, end_step: 9}"] = "the comma in '0,75'",
      ["schedule:\n  type: one_shot\n  step: 2.000"] = "line 3: step is '2.000', which may mean 2",
      ["{target_sparsity:0.7}"] = "unknown field 'target_sparsity:0.7'",
      ["{target_sparsity 0.7}"] = "unknown field 'target_sparsity 0.7'",
      ["{target_sparsity: 0,.5}"] = "unknown field '0.5'",
      ["{pattern: row,column}"] = "unknown field 'column'",
      ["pattern: {type: row, width}"] = "unknown field 'pattern.width'",
      ["&key method: wanda\n*key : magnitude"] = "duplicate field 'method'",
    } do
      local config, message = load("a.yaml", text)
      assert.is_nil(config, text)
      assert.matches(cause, message, 1, true)
    end
    for _, text in ipairs { "target_sparsity: 0,5", "target_sparsity: !!float 0,5" } do
      assert.matches("not '0,5'", support.fails("InvalidArgument", load("a.yaml", text):validate()))
    end
  end)

  it("takes aliases and merge keys, but not so many that they would blow up", function()
    assert.same(prune.config { pattern = "4x4" },
      load("a.yaml", "pattern: { <<: { type: block }, height: &side 4, width: *side }"))
    local keys = {}
    for i = 1, 300 do
      keys[i] = ("k%d: 1"):format(i)
    end
    assert.matches("more than 1000 keys and values", support.fails("Unsupported", load("a.yaml",
      ("b: &b {%s}\nc:\n%s"):format(table.concat(keys, ", "), ("- <<: *b\n"):rep(300)))))
    local doubling = { "method:\n- &a0 [x]" }
    for i = 1, 100 do
      doubling[i + 1] = ("- &a%d [*a%d, *a%d]"):format(i, i - 1, i - 1)
    end
    for _, text in ipairs { table.concat(doubling, "\n"), "&all { method: *all }" } do
      assert.matches("method must be", support.fails("InvalidArgument",
        load("a.yaml", text):validate()))
    end
  end)

  it("fails when it is missing, malformed or holds no fields", function()
    support.fails("Io", prune.load_config(support.temp_path("absent.yaml")))
    support.fails("Io", prune.load_config("spec"))
    assert.matches("line 2", support.fails("Corrupt", load("a.json", '{\n"method" 1}')))
    assert.matches("line 2", support.fails("Corrupt", load("a.yaml", "a: 1\nb: [1\n")))
    for _, text in ipairs { "", "---\n", "wanda", "- wanda", "a: 1\n---\nb: 2" } do
      support.fails("Corrupt", load("a.yaml", text))
    end
  end)
end)
