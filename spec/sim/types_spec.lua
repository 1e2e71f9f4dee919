local support = require "spec.support"
local surface = require "spec.support.surface"

-- Handles that only gpumem's own modules see, and the trace, which gpumem.trace declares.
local UNDECLARED = { json = true, layout = true, safetensors = true, scratch = true,
  staged_file = true, trace = true, use = true }

local function declared_names()
  local names = {}
  local source = support.shell("cat lua/gpumem/types/*.lua").stdout
  for prefix, mark, name in source:gmatch("\nfunction ([%w_]+)([.:])([%w_]+)%(") do
    local owner = prefix
    if mark == ":" then
      owner = owner:gsub("(%l)(%u)", "%1_%2"):lower()
    elseif owner ~= "gpumem" then
      owner = "gpumem." .. owner
    end
    names[owner .. mark .. name] = true
  end
  return names
end

local function public_names()
  local names = { ["handle:close"] = true }
  for name in pairs(surface.functions()) do
    names[name] = not name:find("._internal.", 1, true) or nil
  end
  for name in pairs(surface.methods()) do
    local kind, method = name:match("(.*):(.*)")
    names[name] = not UNDECLARED[kind] and method ~= "close" and not method:find("^__") or nil
  end
  return names
end

local function missing_from(names, others)
  local missing = {}
  for name in pairs(others) do
    missing[#missing + 1] = not names[name] and name or nil
  end
  table.sort(missing)
  return missing
end

describe("the LuaCATS types", function()
  local declared, public = declared_names(), public_names()

  it("declare every function and method of the C module", function()
    assert.is_true(public["gpumem.resource.pool"] and public["cache_file:lock"])
    assert.same({}, missing_from(declared, public))
  end)

  it("declare nothing that the module lacks", function()
    assert.same({}, missing_from(public, declared))
  end)
end)
