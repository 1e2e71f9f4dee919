-- A spec of your own code, with gpumem's assertions. From this folder:
--   busted --lua=lua5.4 staging_spec.lua

require "gpumem.busted"
local gpumem = require "gpumem"
local staging = require "staging"

local R = gpumem.resource

describe("staging.upload", function()
  local data = ("0123456789"):rep(300)
  local device, pool, stream

  before_each(function()
    device = assert(gpumem.simulator())
    pool, stream = assert(R.pool(device)), assert(device:stream())
  end)

  after_each(function()
    assert.no_leaks(pool)
    assert.no_findings(device)
  end)

  it("delivers data that is longer than its buffer", function()
    local block <close> = assert(staging.upload(pool, stream, data))
    assert.equal(data, block:read())
  end)

  it("passes on a budget's refusal", function()
    local message = assert.fails_with("OutOfBudget",
      staging.upload(R.budget(pool, "2KiB"), stream, data))
    assert.matches("1 KiB of 2 KiB left", message)
  end)

  it("keeps nothing, whichever allocation fails", function()
    for good = 0, 1 do
      assert.fails_with("OutOfMemory",
        staging.upload(R.faulty(pool, { after = good }), stream, data))
    end
  end)

  it("allocates as it always has", function()
    local sink = gpumem.sink.memory()
    assert(staging.upload(R.logging(pool, sink), stream, data)):free()
    assert.matches_golden(sink:snapshot(), "golden/upload.json")
  end)
end)
