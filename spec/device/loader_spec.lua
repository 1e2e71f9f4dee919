-- How gpumem.device meets whatever libcuda.so.1 a machine has.

local support = require "spec.support"

local ASK = [[
  local gpumem = require "gpumem"
  for _, name in ipairs { false, "cuda" } do
    local device, message = gpumem.device(name or nil)
    print(device and device:info().backend or message)
  end
]]

local function with_library(folder, variables)
  local run = support.lua(ASK, ("GPUMEM_DEVICE= LD_LIBRARY_PATH=%s %s"):format(
    support.quote(folder), variables or ""))
  assert.equal("", run.stderr)
  return run.stdout:match("(.-)\n(.-)\n")
end

local function with_code(code, variables)
  return with_library(support.prefix .. "/spec/c/fake",
    ("FAKE_CUDA_CODE=%d %s"):format(code, variables or ""))
end

describe("the default device", function()
  it("is cpu without a driver, while cuda by name is an error", function()
    local default, named = with_library("/nonexistent")
    if not named:find("no NVIDIA driver") then
      support.skip(pending, "machine", "this machine has an NVIDIA driver")
    end
    assert.equal("cpu", default)
    assert.matches("^Unsupported: no NVIDIA driver is installed", named)
  end)

  it("is cpu when the driver sees no GPU", function()
    assert.same({ "cpu", "Unsupported: the NVIDIA driver sees no GPU" }, { with_code(100) })
  end)

  it("is an error, with advice, when the driver is broken", function()
    assert.matches("^Driver: cuInit gave CUDA_ERROR_SYSTEM_DRIVER_MISMATCH %(803%).*reboot.*"
      .. "GPUMEM_DEVICE=cpu", with_code(803))
    assert.matches("^Driver: .*stub", with_code(34))
    assert.matches("^Driver: .*driver 525", with_code(0))
  end)

  it("is an error when the library is damaged", function()
    local folder = support.temp_path("lib")
    assert.equal(0, support.shell(support.command("mkdir", folder)).status)
    support.write_file(folder .. "/libcuda.so.1", ("not a library\n"):rep(100))
    assert.matches("^Driver: the NVIDIA driver cannot be loaded", with_library(folder))

    -- The loader passes over a 32-bit library, so a real driver further on would be found.
    support.write_file(folder .. "/libcuda.so.1", "\127ELF\1\1\1" .. ("\0"):rep(1000))
    assert.not_equal("cpu", (with_library(folder)))
  end)

  it("is what GPUMEM_DEVICE names, with no fallback", function()
    assert.equal("sim", (with_code(803, "GPUMEM_DEVICE=sim")))
    assert.matches("^Unsupported: .*GPUMEM_DEVICE is 'cuda'", with_code(100, "GPUMEM_DEVICE=cuda"))
  end)
end)

describe("require alone", function()
  it("loads no driver and starts no thread", function()
    local run = support.lua([[
      local function proc(name) return io.open("/proc/self/" .. name):read("a") end
      local function threads() return proc("status"):match("Threads:%s*%d+") end
      local function has_driver() return proc("maps"):find("libcuda") ~= nil end
      local before = threads()
      local gpumem = require "gpumem"
      print(has_driver(), threads() == before, type(gpumem.version))
      gpumem.device("cuda")
      print(has_driver())
    ]], "LD_LIBRARY_PATH=" .. support.quote(support.prefix .. "/spec/c/fake"))
    assert.equal("false\ttrue\tstring\ntrue\n", run.stdout)
  end)
end)
