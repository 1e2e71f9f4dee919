local gpumem = require "gpumem"
local helpers = require "spec.support.trace_helpers"
local pickle = require "spec.support.trace_pickle"
local reports = require "spec.report.support"
local support = require "spec.support"
local trace = require "gpumem.trace"

local MAIN = pickle.frame("/job/train.py", 9, "main")

local function in_torch(file, name)
  return { pickle.frame("C:\\env\\site-packages\\torch\\" .. file:gsub("/", "\\"), 1, name), MAIN }
end

local BUILD = in_torch("nn/modules/linear.py", "__init__")
local FORWARD = in_torch("nn/modules/module.py", "_call_impl")
local SEED = in_torch("autograd/__init__.py", "_make_grads")
local STEP = in_torch("optim/optimizer.py", "wrapper")
local ZERO = in_torch("optim/optimizer.py", "zero_grad")

--- Each row is an address, a size that is negative for a free, and the frames.
local function snapshot(rows)
  local events = {}
  for position, row in ipairs(rows) do
    events[position] = pickle.event(row[2] > 0 and "alloc" or "free_completed", row[1] << 26,
      math.abs(row[2]), { frames = row[3], stream = row.stream })
  end
  return pickle.snapshot(events)
end

local function bytes_by_name(holders)
  local sums = {}
  for _, holder in ipairs(holders) do
    sums[holder.tag] = holder.bytes
  end
  return sums
end

local TRAINING = snapshot {
  { 1, 100, BUILD }, { 2, 7, { MAIN }, stream = 3 }, { 3, 300, FORWARD },
  { 4, 4, SEED }, { 5, 500 }, { 6, 100 }, { 5, -500 }, { 3, -300 }, { 4, -4 },
  { 7, 100, STEP }, { 8, 100, STEP }, { 8, -100, STEP }, { 6, -100, ZERO },
}

describe("holders", function()
  it("have the roles that a training step's Python stacks show", function()
    local job = helpers.load(TRAINING)
    assert.same({ weights = 100, unknown = 7, activations = 300, temporaries = 504,
      gradients = 100 }, bytes_by_name(job:holders "role"))
    assert.same({ weights = 100, unknown = 7, gradients = 100, ["optimizer state"] = 100,
      temporaries = 100 }, bytes_by_name(job:holders("role", 11)))
  end)

  it("have no role that is not evident", function()
    for _, rows in ipairs {
      { { 1, 100 } },
      { { 1, 32 << 20, FORWARD } },
      { { 1, 100, { in_torch("distributed/fsdp/a.py", "gather")[1], FORWARD[1] } } },
      { { 1, 100, BUILD }, { 2, 100, STEP }, { 1, -100, STEP } },
    } do
      local holders = helpers.load(snapshot(rows)):holders("role", #rows)
      assert.same({ 1, "unknown" }, { #holders, holders[1].role })
    end
  end)

  it("of a real training job have the sizes of its model", function()
    local path = support.shared_data "traces/lm_train_1024.pickle"
      or support.skip(pending, "data", "lm_train_1024.pickle is not on this machine")
    local job = assert(trace.load(path))
    local last = bytes_by_name(job:holders("role", gpumem._internal.describe_trace(job).events))
    assert.same({ 1692733440, 2 * 1692733440 }, { last.gradients, last["optimizer state"] })
  end)

  it("tell apart stacks that have one tag, and streams", function()
    local job = helpers.load(TRAINING)
    assert.same({ untagged = 600, ["train.py:9 main"] = 411 }, bytes_by_name(job:holders()))
    assert.same({ tag = "train.py:9 main", bytes = 300, blocks = 1,
      stack = { "module.py:1 _call_impl", "train.py:9 main" } }, job:holders("stack")[2])
    assert.same({ tag = "stream 3", stream = 3, bytes = 7, blocks = 1 }, job:holders("stream")[2])
    support.raises("colour", job.holders, job, "colour")
    support.raises("events", job.holders, job, "tag", 14)
  end)

  it("are grouped alike throughout a result", function()
    local job, pool = helpers.load(TRAINING), gpumem.resource.budget(helpers.pool(), 50)
    local result = trace.replay(job, pool, { by = "role" })
    assert.same({ "role", job:holders "role", job:holders("role", result.failure.event - 1) },
      { result.by, result.peak_holders, result.failure.holders })
    support.raises("tag, stack, stream or role", trace.replay, job, pool, { by = "size" })
  end)

  it("are grouped and compared by the command", function()
    local old = support.temp_file("old", snapshot { { 1, 100, BUILD }, { 2, 900, FORWARD } })
    local new = support.temp_file("new", TRAINING)
    local child = support.cli("replay", new, "--by", "role", "--compare", old, "--json")
    local comparison = gpumem._internal.json.decode(child.stdout).comparison
    assert.same({ 11, 4, "temporaries" },
      { comparison.growth_bytes, #comparison.holders, comparison.holders[1].role })
    assert.same({ tag = "activations", role = "activations", bytes = 300, blocks = 1,
      other_bytes = 900, other_blocks = 1, growth_bytes = -600 }, comparison.holders[4])
    local text = support.cli("replay", new, "--by", "stack", "--compare", old).stdout
    assert.matches("grew by 11 B.*Shrank:\n +%-600 B +900 B to 300 B +train.py:9 main", text)
    assert.matches("\n +linear.py:1 __init__\n", text)
    assert.equal(2, support.cli("replay", new, "--by", "size").status)
    assert.equal(2, support.cli("replay", new, "--compare", old .. ".absent").status)
    assert.equal(2, support.cli("replay", new, "--compare", old, "--report", old).status)
  end)

  it("reach a report with their stacks and roles", function()
    local block = reports.unpack(reports.write(helpers.load(TRAINING))).blocks[1]
    assert.same({ "weights", { "linear.py:1 __init__", "train.py:9 main" } },
      { block.role, block.stack })
  end)
end)
