-- The scenarios with a planted bug, and their fixed twins.

local scenario = require "gpumem.scenario"
local support = require "spec.support"

local SEEDS = support.sanitized and 5 or 200

-- What a newcomer needs from each message: the block, the lines and the cure. "@TEXT@" stands for
-- the place of the first line that has TEXT.
local MESSAGES = {
  missing_wait = { "Race: ", "'batch'", "@upload:write@", "@compute:copy@", ":wait(" },
  early_free = { "UseAfterFree: ", "'activations'", "@side:copy@", "@:free()@", "stream:use" },
  double_buffer = { "Race: ", "'buffers'", "@stream:copy@", "@buffer:write@", "synchronize" },
  overrun = {
    "OutOfBounds: ", "'indices' (4000 bytes) at offset 4000", "@:launch(@", "@:allocate(@",
    "thread (", "check the index",
  },
  uninitialized_read = {
    "UninitializedRead: ", "'padded batch'", "offset 3072", "@:read()@", "fill or write it first",
  },
  leak_on_error = { "leak: 1 block tagged 'input', 1 MiB", "<close>" },
}

local function place_of(path, text)
  local source = support.read_file(path)
  local _, newlines = source:sub(1, assert(source:find(text, 1, true))):gsub("\n", "")
  return ("%s:%d"):format(path, newlines + 1)
end

for name, parts in pairs(MESSAGES) do
  describe("the example " .. name, function()
    it("is caught on any seed, and says how to mend it", function()
      local path = "examples/scenarios/buggy/" .. name .. ".lua"
      local failures = scenario.run(path, { seeds = 5 }).failures
      assert.equal(5, #failures)
      for _, failure in ipairs(failures) do
        for _, part in ipairs(parts) do
          local text = part:match("^@(.*)@$")
          assert.matches(text and place_of(path, text) or part, failure.message, 1, true)
        end
      end
    end)

    it(("passes %d seeds once it is fixed"):format(SEEDS), function()
      local result = scenario.run("examples/scenarios/fixed/" .. name .. ".lua", { seeds = SEEDS })
      assert.same({ SEEDS, {} }, { result.runs, result.failures })
    end)
  end)
end
