--- Searches for the smallest card on which a trace completes.
local fit = {}

--- Cards are tried in multiples of the smallest page.
fit.STEP = 2 << 20

--- A search that gets here has met something other than a lack of memory.
fit.LARGEST = 1 << 46

--- Without `ample`, the answer is nearly always just above the peak, so the search widens from
--- there before it bisects. Placement makes "fits" not quite monotonic in the size: the result is a
--- size that completed, where one step less did not.
---
--- `completes` may also give the furthest size at which the same would have happened: the smallest
--- after a success, and the largest after a failure.
---@param peak_live_bytes integer
---@param completes fun(bytes: integer): boolean?, (string|integer)? nil and a message end it
---@param ample? integer a size that is known to complete
---@return integer? bytes
---@return string? message
function fit.search(peak_live_bytes, completes, ample)
  local too_small = math.max(peak_live_bytes - 1, 0) // fit.STEP
  local enough = ample and math.max((ample + fit.STEP - 1) // fit.STEP, too_small + 1)
  local stride = 1
  while not enough or enough > too_small + 1 do
    local steps = enough and (too_small + enough) // 2 or too_small + stride
    if steps > fit.LARGEST // fit.STEP then
      return nil, "no simulated card is large enough"
    end
    local completed, detail = completes(steps * fit.STEP)
    if completed == nil then
      return nil, detail --[[@as string]]
    end
    steps = detail and detail // fit.STEP or steps
    if completed then
      enough = math.max(steps, too_small + 1)
    else
      too_small, stride = math.min(steps, (enough or math.maxinteger) - 1), stride * 4
    end
  end
  return enough * fit.STEP
end

return fit
