-- Random programs beside a model that decides happens-before by brute force.

local gpumem = require "gpumem"
local sim_support = require "spec.sim.support"

local R = gpumem.resource
local STREAMS, BYTES = 3, 12

local function merge(into, from)
  for operation in pairs(from) do
    into[operation] = true
  end
  return into
end

-- Queues random fills, waits and synchronizes. Gives whether two fills overlap unordered, and the
-- contents that the block must have if none do.
local function random_program(sim, block)
  local streams, before, host = {}, {}, {}
  for i = 1, STREAMS do
    streams[i], before[i] = sim:stream(), {}
  end
  local fills, events, races, contents = {}, {}, false, {}
  for step = 1, 16 do
    local i, roll = math.random(STREAMS), math.random(10)
    merge(before[i], host)
    if roll <= 3 then
      local fill = { first = math.random(BYTES) }
      fill.last = math.random(fill.first, math.min(BYTES, fill.first + 4))
      assert(streams[i]:fill(block:slice(fill.first - 1, fill.last - fill.first + 1), step))
      for _, other in ipairs(fills) do
        local overlaps = other.first <= fill.last and fill.first <= other.last
        races = races or overlaps and not before[i][other]
      end
      for at = fill.first, fill.last do
        contents[at] = step
      end
      fills[#fills + 1], before[i][fill] = fill, true
    elseif roll <= 6 or #events == 0 then
      events[#events + 1] = { handle = streams[i]:record(), before = merge({}, before[i]) }
    else
      local event = events[math.random(#events)]
      assert(roll == 10 and event.handle:synchronize() or streams[i]:wait(event.handle))
      merge(roll == 10 and host or before[i], event.before)
    end
  end
  return races, contents
end

-- A program of many streams, with the operations that each stream, event and the host follow.
local function new_program(sim, stream_count)
  local program = { sim = sim, streams = {}, host = {}, operations = {} }
  for i = 1, stream_count do
    program.streams[i] = { handle = sim:stream(), before = {} }
  end
  return program
end

local function pick(list)
  return list[math.random(#list)]
end

local function record(program, stream)
  merge(stream.before, program.host)
  return { handle = stream.handle:record(), before = merge({}, stream.before) }
end

-- Makes the stream follow the event: directly, through another stream, or through the host.
local function follow(program, stream, event)
  local roll = math.random(100)
  if roll <= 70 then
    assert(stream.handle:wait(event.handle))
    merge(stream.before, event.before)
  elseif roll <= 95 then
    local relay = pick(program.streams)
    follow(program, relay, event)
    follow(program, stream, record(program, relay))
  elseif roll <= 99 or math.random(5) > 1 then
    assert(event.handle:synchronize())
    merge(program.host, event.before)
  else
    assert(program.sim:synchronize())
    for _, operation in ipairs(program.operations) do
      program.host[operation] = true
    end
  end
end

local function rivals_of(program, stream, operation)
  local rivals = {}
  for _, other in ipairs(program.operations) do
    if other.kind ~= operation.kind or other.kind == "write" then
      local overlaps = other.first <= operation.last and operation.first <= other.last
      local ordered = stream.before[other] or program.host[other]
      rivals[#rivals + 1] = overlaps and not ordered and other or nil
    end
  end
  return rivals
end

local ADD_ONE = [[
.version 7.0
.target sm_75
.address_size 64
.visible .entry add_one(.param .u64 words) {
  .reg .b32 %r; .reg .b64 %p, %offset;
  ld.param.u64 %p, [words];
  mov.u32 %r, %tid.x;
  mul.wide.u32 %offset, %r, 4;
  add.u64 %p, %p, %offset;
  red.global.add.u32 [%p], 1;
  ret;
}]]

-- Small writes, and reads and atomic updates of any size, each after the waits that it needs. Only
-- the last may lack one. Gives whether it does, and the copies with the bytes that they must hold.
local function crowded_program(sim, memory, stream_count, steps)
  local WORDS = 64
  local program, words, copies = new_program(sim, stream_count), {}, {}
  local add_one = sim:load_ptx(ADD_ONE):kernel("add_one", { "inout" })
  local block, results = memory:allocate(4 * WORDS), memory:allocate(4 * WORDS * steps)
  assert(program.streams[1].handle:fill(block, 0) and sim:synchronize())
  for i = 1, WORDS do
    words[i] = 0
  end
  local kinds = { "write", "read", pick { "write", "read" }, pick { "read", "update" } }
  local races = false
  for step = 1, steps do
    local stream, kind = pick(program.streams), pick(kinds)
    local count = kind ~= "write" and pick { 1, math.random(WORDS), WORDS } or math.random(2)
    local operation = { kind = kind, first = math.random(WORDS - count + 1) }
    operation.last = operation.first + count - 1
    local rivals = rivals_of(program, stream, operation)
    local spared = step == steps and #rivals > 0 and pick(rivals)
    for _, rival in ipairs(rivals) do
      if rival ~= spared and not stream.before[rival] then
        follow(program, stream, rival.event)
      end
    end
    races = #rivals_of(program, stream, operation) > 0
    assert(step < steps or #sim:findings() == 0, "a finding came before any race")

    local slice = block:slice(4 * (operation.first - 1), 4 * count)
    if kind == "read" then
      local copy = results:slice(4 * WORDS * (step - 1), 4 * count)
      copies[copy] = ("I4"):rep(count):pack(table.unpack(words, operation.first, operation.last))
      assert(stream.handle:copy(copy, slice))
    else
      for at = operation.first, operation.last do
        words[at] = kind == "write" and step * 0x01010101 or words[at] + 1
      end
      assert(kind == "write" and stream.handle:fill(slice, step)
        or stream.handle:launch(add_one, { block = count }, slice))
    end
    program.operations[step], stream.before[operation] = operation, true
    operation.event = record(program, stream)
  end
  return races, copies
end

describe("the race check", function()
  it("agrees with the model on long programs of up to a hundred streams", function()
    local racy = 0
    for seed = 1, 300 do
      math.randomseed(seed)
      local sim <close> = gpumem.simulator { seed = seed }
      local memory <close> = R.pool(sim)
      local races, copies =
        crowded_program(sim, memory, pick { 2, 5, 20, 100 }, math.random(20, 200))
      assert(sim:synchronize())
      assert.equal(races, #sim:findings() > 0, "seed " .. seed)
      for copy, bytes in pairs(copies) do
        assert(races or copy:read() == bytes, "seed " .. seed)
      end
      racy = racy + (races and 1 or 0)
    end
    assert.is_true(racy > 50 and racy < 250, racy)
  end)

  it("agrees with the model on a thousand random programs", function()
    local racy = 0
    for seed = 1, 1000 do
      math.randomseed(seed)
      local findings, races = sim_support.run({ seed = seed }, function(memory, _, _, sim)
        local block <close> = memory:allocate(BYTES)
        local races, contents = random_program(sim, block)
        assert(sim:synchronize())
        for at, byte in pairs(contents) do
          assert(races or block:read(1, at - 1):byte() == byte, "seed " .. seed)
        end
        return races
      end)
      assert.equal(races, #findings > 0, "seed " .. seed)
      racy = racy + (races and 1 or 0)
    end
    assert.is_true(racy > 200 and racy < 900)
  end)
end)

describe("a correct program that churns on four streams under pressure", function()
  local function churn(memory, sim)
    local streams, live = { sim:stream(), sim:stream(), sim:stream(), sim:stream() }, {}
    for step = 1, 120 do
      local slot, stream = math.random(10), streams[math.random(4)]
      local entry, roll = live[slot], math.random(20)
      if not entry then
        local block = memory:try_allocate(8 + math.random(1 << math.random(8, 22)), stream)
        live[slot] = block and { block = block, byte = step }
        assert(not block or stream:use({ write = { block } }, function()
          return stream:fill(block, step)
        end))
      elseif roll <= 8 then
        entry.byte = step
        assert(stream:use({ write = { entry.block } }, function()
          return stream:fill(entry.block, step)
        end))
      elseif roll <= 10 then
        assert(entry.block:read(8, entry.block.bytes - 8) == string.char(entry.byte):rep(8))
      elseif roll == 11 then
        assert(math.random(4) > 1 or memory:trim())
        streams[math.random(4)] = sim:stream()
      else
        live[slot] = nil
        assert(roll == 12 or entry.block:free())
      end
    end
  end

  for name, make in pairs {
    pool = function(sim) return R.pool(sim, { limit = "6MiB" }) end,
    ["budget(async)"] = function(sim) return R.budget(R.async(sim), "6MiB") end,
    ["guard(pool)"] = function(sim)
      return R.guard(R.pool(sim, { limit = "6MiB" }), { quarantine = "64KiB" })
    end,
  } do
    it("gives no finding over " .. name, function()
      for seed = 1, 100 do
        math.randomseed(seed)
        local sim <close> = gpumem.simulator { seed = seed }
        local memory <close> = make(sim)
        churn(memory, sim)
        collectgarbage()
        assert(memory:trim())
        assert.same({}, sim:findings(), "seed " .. seed)
      end
    end)
  end
end)
