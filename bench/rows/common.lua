--- What the files of rows share.
local M = {}

M.TWO_OF_FOUR = { type = "nm", n = 2, m = 4 }

--- The peers prune every score that equals the threshold, and gpumem an exact count.
M.BUT_FOR_TIES = { error = 0.01, zeros = 1e-4 }

---@param path string
---@return string
function M.trace_name(path)
  return "`" .. path:match "[^/]*$":gsub("%.xz$", ""):gsub("%.%w+$", "") .. "`"
end

---@param base table
---@param changes table
---@return table
function M.changed(base, changes)
  local copy = {}
  for _, source in ipairs { base, changes } do
    for key, value in pairs(source) do
      copy[key] = value
    end
  end
  return copy
end

---@param allocator string
---@param detail string
---@param work any[] As bench/sides/allocator.c takes it.
---@param name? string
---@return bench.SideSpec
function M.allocator(allocator, detail, work, name)
  return { name = name, program = { "allocator_side", allocator, detail, table.unpack(work) } }
end

---@param mode "rmm"|"rmm-memory"
---@param work any[]
---@param options bench.Options
---@return bench.SideSpec
function M.rmm(mode, work, options)
  local side = M.allocator(mode, options.build .. "/bench/rmm_side.so", work, "RMM's pool")
  side.needs = "rmm"
  return side
end

---@param name string
---@param entry string
---@return bench.SideSpec
function M.python(name, entry)
  return { name = name, python = entry, needs = "python" }
end

--- Completes a case that names a function of bench/sides in `lua`, with its parameters in `with`
--- for both sides. `grown` names the parameter that is made ten times as large.
---@param case table
---@return bench.Case
function M.lua_case(case)
  case.ours = { lua = case.lua, with = case.with }
  case.peer = case.peer and M.changed(case.peer, { with = case.with })
  if case.grown then
    local tenfold = { [case.grown] = 10 * case.with[case.grown] }
    case.larger = { lua = case.lua, with = M.changed(case.with, tenfold) }
  end
  return case
end

return M
