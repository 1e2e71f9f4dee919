--- A tiled matrix product in the PTX interpreter.
local common = require "bench.rows.common"

---@param options bench.Options
---@return bench.Case[]
local function cases(options)
  local width = options.smoke and 32 or 256
  local function case(where, device, within, grown)
    return common.lua_case {
      work = ("Tiled matrix product, %d wide, on %s"):format(width, where),
      lua = "product.interpreted",
      with = { device = device, rows = width, width = width },
      grown = grown,
      peer = { name = "Scalar C", lua = "product.scalar" },
      within = within,
      agree = { error = 1e-5 },
      rounds = 7,
    }
  end
  local one_thread = case("`cpu`, one thread", "cpu", 8)
  one_thread.ours.threads = 1
  local oclgrind = common.lua_case {
    work = ("Tiled matrix product, %d wide, with races checked"):format(width),
    lua = "product.interpreted",
    with = { device = "sim", rows = width, width = width },
    peer = { name = "`oclgrind --data-races`", lua = "product.oclgrind" },
    faster = 100,
    rounds = 1,
  }
  return {
    case("`sim`, checks on", "sim", 25, "rows"),
    oclgrind,
    one_thread,
    case("`cpu`, all cores", "cpu", nil, "rows"),
  }
end

return {
  { name = "product", about = "an interpreted product, beside C and Oclgrind", cases = cases },
}
