-- Holds the race check to a model that compares every pair of accesses in a random kernel.

local helpers = require "spec.kernel.helpers"
local threads = require "spec.sim.threads.support"

local BLOCKS, THREADS = 4, 96
local KERNELS = tonumber(os.getenv "GPUMEM_SPEC_KERNELS") or 400

-- Few threads act, so that accesses are often ordered. They span three warps.
local ACTORS = { 0, 1, 2, 32, 33, 64 }

local function pick(list)
  return list[math.random(#list)]
end

-- A kernel being made: its lines, its accesses, and for each actor those that it knows of.
local Kernel = {}
Kernel.__index = Kernel

local function new_kernel()
  local self = setmetatable({ lines = {}, accesses = {}, actors = {}, flags = 0 }, Kernel)
  for block = 0, BLOCKS - 1 do
    for _, thread in ipairs(ACTORS) do
      table.insert(self.actors, { block = block, thread = thread, known = {} })
    end
  end
  -- Most kernels keep to a few blocks and kinds of step, or nearly all would race everywhere.
  self.blocks = pick { 1, 1, 2, BLOCKS }
  self.store_share = pick { 0.1, 0.3, 0.8 }
  self.has_flags = math.random(2) == 1
  return self
end

function Kernel:actor()
  return self.actors[math.random(self.blocks * #ACTORS)]
end

function Kernel:where(is_chosen)
  local chosen = {}
  for _, actor in ipairs(self.actors) do
    chosen[#chosen + 1] = is_chosen(actor) and actor or nil
  end
  return chosen
end

-- Adds a line, on which %p0 is true for these actors alone.
function Kernel:add(actors, text)
  local words = { "mov.pred %p0, 0;" }
  for _, actor in ipairs(actors) do
    table.insert(words, ("setp.eq.or.u32 %%p0, %%r0, %d, %%p0;"):format(
      actor.block * THREADS + actor.thread))
  end
  table.insert(self.lines, table.concat(words, " ") .. " " .. text)
end

local function learn(actor, known)
  for access in pairs(known) do
    actor.known[access] = true
  end
end

local function meet(actors)
  local all = { known = {} }
  for _, actor in ipairs(actors) do
    learn(all, actor.known)
  end
  for _, actor in ipairs(actors) do
    learn(actor, all.known)
  end
end

function Kernel:access()
  local kind = math.random() > self.store_share and "ld" or pick { "st", "st", "red" }
  local bytes = kind == "red" and 4 or pick { 4, 4, 4, 2, 1 }
  local step = {
    kind = kind, bytes = bytes, space = pick { "shared", "global" }, value = pick { 1, 2 },
    offset = math.random(0, 8 // bytes - 1) * bytes, scope = pick { "gpu", "gpu", "cta" },
    line = #self.lines + 1,
  }
  local one, other = self:actor(), self:actor()
  local crowd = math.random(8)
  local actors = self:where(function(actor)
    return actor == one or crowd == 1 and actor == other
      or crowd == 2 and kind ~= "st" and actor.block < self.blocks
  end)
  local address = ("[%s + %d]"):format(step.space == "shared" and "tile" or "%data", step.offset)
  local value = step.value * 0x01010101 >> 32 - 8 * bytes
  self:add(actors, "@%p0 " .. (
    kind == "ld" and ("ld.%s.u%d %%r1, %s;"):format(step.space, 8 * bytes, address)
    or kind == "st" and ("st.%s.u%d %s, %d;"):format(step.space, 8 * bytes, address, value)
    or ("red.%s.%s.add.u32 %s, 16;"):format(step.scope, step.space, address)))
  for _, actor in ipairs(actors) do
    local access = setmetatable({ actor = actor, known = {} }, { __index = step })
    learn(access, actor.known)
    actor.known[access] = true
    table.insert(self.accesses, access)
  end
end

-- The threads from `first` to `last` of every block meet.
function Kernel:meet_in_blocks(first, last, text)
  self:add({}, ("setp.ge.u32 %%p0, %%t, %d; setp.le.and.u32 %%p0, %%t, %d, %%p0; @%%p0 %s"):format(
    first, last, text))
  for block = 0, BLOCKS - 1 do
    meet(self:where(function(actor)
      return actor.block == block and actor.thread >= first and actor.thread <= last
    end))
  end
end

function Kernel:barrier()
  self:meet_in_blocks(0, THREADS - 1, "barrier.sync 0;")
end

function Kernel:warp_barrier()
  local first, count = table.unpack(pick { { 0, 32 }, { 32, 32 }, { 0, 2 }, { 1, 2 } })
  self:meet_in_blocks(first, first + count - 1,
    ("bar.warp.sync %d;"):format((1 << count) - 1 << first % 32))
end

function Kernel:named_barrier()
  local warp = pick { 0, 1 }
  self:meet_in_blocks(32 * warp, 32 * warp + 63, ("barrier.sync %d, 64;"):format(warp + 1))
end

function Kernel:flag()
  local from, to = self:actor(), self:actor()
  local is_near = from.block == to.block and math.random(2) == 1
  local store, load = table.unpack(pick {
    { is_near and "st.release.cta" or "st.release.gpu", "ld.acquire.gpu" },
    { (is_near and "membar.cta" or "membar.gl") .. "; @%p0 st.volatile", "ld.volatile" },
  })
  self.flags = self.flags + 1
  local address = ("[%%data + %d]"):format(64 + 4 * self.flags)
  self:add({ from }, ("@%%p0 %s.global.u32 %s, 1;"):format(store, address))
  self:add({ to }, ("W%d: @%%p0 %s.global.u32 %%r2, %s; setp.eq.and.u32 %%p1, %%r2, 0, %%p0; "
    .. "@%%p1 bra W%d;"):format(self.flags, load, address, self.flags))
  learn(to, from.known)
end

local function random_kernel()
  local kernel = new_kernel()
  local orders = { "barrier", "warp_barrier", "warp_barrier" }
  if kernel.has_flags then
    table.move({ "named_barrier", "flag", "flag", "flag", "flag" }, 1, 5, #orders + 1, orders)
  end
  local access_share = pick { 0.25, 0.5, 0.8 }
  for _ = 1, math.random(4, 40) do
    kernel[math.random() < access_share and "access" or pick(orders)](kernel)
  end
  return kernel
end

local function conflict(a, b)
  local is_near = a.actor.block == b.actor.block
  if a.space ~= b.space or a.space == "shared" and not is_near
    or a.offset >= b.offset + b.bytes or b.offset >= a.offset + a.bytes then
    return false
  end
  return a.kind ~= b.kind or a.kind == "st" and a.value ~= b.value
    or a.kind == "red" and not is_near and (a.scope == "cta" or b.scope == "cta")
end

-- A load of the thread's own store is excused if the value is still there, which the seed decides.
local function may_reread(load)
  for access in pairs(load.kind == "ld" and load.known or {}) do
    if access.actor == load.actor and access.kind == "st" and access.space == load.space
      and access.offset // 4 == load.offset // 4 then
      return true
    end
  end
  return false
end

local function pair_of(a, b)
  return math.min(a, b) .. " and " .. math.max(a, b)
end

-- Gives the word of each racing pair of lines, and the set of words that must have a finding.
local function races_of(kernel)
  local word_of, racing = {}, {}
  for i, later in ipairs(kernel.accesses) do
    for j = 1, i - 1 do
      local earlier = kernel.accesses[j]
      if not later.known[earlier] and conflict(earlier, later) then
        local word = later.space .. " word " .. later.offset // 4
        word_of[pair_of(earlier.line, later.line)] = word
        racing[word] = racing[word] or not (may_reread(earlier) or may_reread(later)) or nil
      end
    end
  end
  return word_of, racing
end

describe("the race check inside a kernel", function()
  it("finds each racing word of a random kernel, and no pair that does not race", function()
    local racy, clean = 0, 0
    for number = 1, KERNELS do
      math.randomseed(number)
      local kernel = random_kernel()
      local body = ("mad.lo.u32 %%r0, %%b, %d, %%t; // start\n%s"):format(
        THREADS, table.concat(kernel.lines, "\n"))
      local ptx = helpers.test_ptx({ "data" }, body, ".shared .align 4 .b8 tile[8];")
      local start = select(2, ptx:match("^.-// start\n"):gsub("\n", ""))
      for seed = 1, 2 do
        local word_of, missed = races_of(kernel)
        local context = ("kernel %d, seed %d:\n%s\n"):format(number, seed, ptx)
        local findings = threads.findings(ptx, { grid = BLOCKS, block = THREADS }, seed)
        for _, finding in ipairs(findings) do
          local first, second = finding.message:match "PTX line (%d+).*PTX line (%d+)"
          local word = finding.kind == "Race" and word_of[pair_of(first - start, second - start)]
          assert(word, context .. finding.message)
          missed[word] = nil
        end
        assert.same({}, missed, context)
        assert.is_nil(findings.omitted)
        racy, clean = racy + math.min(#findings, 1), clean + 1 - math.min(#findings, 1)
      end
    end
    assert.is_true(racy > KERNELS / 2 and clean > KERNELS / 2, racy .. " racy, " .. clean .. " not")
  end)
end)
