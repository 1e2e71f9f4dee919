-- gpumem.h, through the module that the specs of hosts use.
local gpumem = require "gpumem"

local module = arg[-1]:gsub("starve/starving_host$", "host/host_calls.so")
local host = assert(package.loadlib(module, "luaopen_host_calls"))()

local function run(try, device)
  local memory <close> = try(gpumem.resource.direct, device)
  local exec <close> = try(gpumem.executor, device, { resource = memory })
  local lent <close>, receipt = try(host.lend, device, "abcd", "lent")
  local storage <close> = try(exec.storage, exec, 4, "u8")
  try(host.copy, storage, lent)
  assert(try(host.read, storage) == "abcd", "wrong contents")
  lent:close()
  assert(try(host.releases, receipt) == 1)
end

local function new_cpu()
  return gpumem._internal.test_device "cpu"
end

return { device = new_cpu, run = run }
