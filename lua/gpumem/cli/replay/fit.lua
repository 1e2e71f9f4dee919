--- Searches for the smallest card on which a trace completes.
local fit = {}

--- Cards are tried in multiples of the smallest page.
fit.STEP = 2 << 20

-- In steps: 64 TiB. A search that gets here has met something other than a lack of memory.
local LARGEST = 1 << 25

--- The answer is nearly always just above the peak, so the search widens from there before it
--- bisects. Placement makes "fits" not quite monotonic in the size: the result is a size that
--- completed, where one step less did not.
---@param peak_live_bytes integer
---@param completes fun(bytes: integer): boolean?, string? nil and a message end the search
---@return integer? bytes
---@return string? message
function fit.search(peak_live_bytes, completes)
  local too_small = math.max(peak_live_bytes - 1, 0) // fit.STEP
  local enough
  local stride = 1
  while enough ~= too_small + 1 do
    local steps = enough and (too_small + enough) // 2 or too_small + stride
    if steps > LARGEST then
      return nil, "no simulated card is large enough"
    end
    local completed, message = completes(steps * fit.STEP)
    if completed == nil then
      return nil, message
    elseif completed then
      enough = steps
    else
      too_small, stride = steps, stride * 4
    end
  end
  return enough * fit.STEP
end

return fit
