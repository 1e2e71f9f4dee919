-- Frees every other block of a full resource, and finds the largest block that then fits.
--
-- No hole is larger than a piece, so a pool must move the pages of the holes under the new block,
-- while work on them is still queued. Every third round trims first, so that it needs new ones.

local workbench = require "gpumem.builtin.support.workbench"

local size = workbench.format_size

---@param bench gpumem.Workbench
---@param room integer
---@param piece_bytes integer
---@return gpumem.Block
local function largest_block(bench, room, piece_bytes)
  local block, refusal
  for sixteenths = 16, 0, -1 do
    local bytes = math.max(room * sixteenths // 16, piece_bytes)
    local reserved = bench:reserved_bytes()
    block, refusal = bench:allocate(bytes, bench:any_stream(), "large")
    -- The driver may have refused once. If it kept pages, the next try must use or release them.
    if not block then
      block, refusal = bench:allocate(bytes, bench:any_stream(), "large")
    end
    if block then
      return block
    end
    assert(bench:reserved_bytes() <= reserved, "wrong counter: a refusal kept memory reserved")
  end
  error("not even a piece fits where one was freed: " .. refusal)
end

---Fills what is left, at the edges of pages, with crumbs. Then each gives way to two smaller ones
---on other streams.
---@param bench gpumem.Workbench
---@param bytes integer
---@param kept gpumem.Block[] Gets the new blocks.
local function crumble(bench, bytes, kept)
  local streams, crumbs = bench.streams, {}
  repeat
    local crumb = bench:allocate(bytes, streams[1], "crumb")
    crumbs[#crumbs + 1] = crumb
  until not crumb
  for i = #crumbs, 1, -1 do
    bench:fill(crumbs[i], streams[1])
    bench:free(crumbs[i])
    for turn = 1, 2 do
      kept[#kept + 1] = bench:allocate(bytes // 3 + 1, streams[turn % #streams + 1], "small crumb")
    end
  end
end

---@param run gpumem.Run
local function fragmentation(run)
  local bench <close> = workbench.open(run)
  if run.params.usable > 1 then
    run:refuse(("parameter 'usable' must be at most 1, not %g"):format(run.params.usable))
  end
  -- A little is left over, for a guard's redzones and for alignment.
  local piece_bytes = math.max(bench.limit // run.params.pieces - 4096, 1)

  for round = 1, run.params.rounds do
    run:phase("fill")
    local pieces = {}
    for i = 1, run.params.pieces do
      pieces[i] = assert(bench:allocate(piece_bytes, bench:any_stream(), "piece " .. i))
    end

    run:phase("punch holes")
    local kept, room = {}, 0
    for i, piece in ipairs(pieces) do
      if i % 2 == round % 2 or #pieces == 1 then
        local stream = bench:any_stream()
        assert(stream:delay(run.params.delay))
        bench:fill(piece, stream)
        bench:free(piece)
        room = room + piece_bytes
      else
        table.insert(kept, piece)
      end
    end

    run:phase("allocate across the holes")
    if round % 3 == 0 then
      assert(bench.memory:trim())
    end
    local large = largest_block(bench, room, piece_bytes)
    run:log(("%s fits in %d holes of %s"):format(
      size(large.bytes), #pieces - #kept, size(piece_bytes)))
    table.insert(kept, large)
    assert(large.bytes >= room * run.params.usable,
      ("%s is free, but the largest block that fits is %s; parameter 'usable' asks for %g of it")
        :format(size(room), size(large.bytes), run.params.usable))

    run:phase("crumble")
    crumble(bench, piece_bytes // 16 + 1, kept)

    run:phase("check")
    for _, block in ipairs(kept) do
      bench:check(block)
      bench:free(block)
    end
    bench:check_empty()
  end
end

return {
  run = fragmentation,
  params = {
    resource = "pool",
    limit = "64MiB",
    streams = 3,
    pieces = 8,
    rounds = 3,
    usable = 0.5,
    delay = 1.0,
  },
}
