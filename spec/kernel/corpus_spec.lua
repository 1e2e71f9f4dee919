-- Runs the PTX cases in ../shared/gpu/ptx, whose outputs were computed without gpumem.
local support = require "spec.support"

local FOLDER = support.root .. "/../shared/gpu/ptx"

describe("the shared PTX corpus", function()
  local unpacked

  -- Gives how many cases that match the pattern are right, and the runner's report.
  local function run(pattern)
    if not unpacked then
      local archive <close> = io.open(FOLDER .. "/open.tar.xz")
      if not archive then
        support.skip(pending, "data", "../shared/gpu/ptx is absent")
      end
      local folder = support.temp_path("corpus")
      assert(os.execute(support.command("mkdir", "-p", folder) .. " && "
        .. support.command("tar", "-xf", FOLDER .. "/open.tar.xz", "-C", folder)))
      unpacked = folder .. "/open"
    end
    local result = support.shell(support.command(support.interpreter, FOLDER .. "/run_corpus.lua",
      "--all", unpacked, pattern))
    assert.equal(0, result.status, result.stdout .. result.stderr)
    return tonumber(result.stdout:match "\nall +(%d+)"), result.stdout
  end

  for _, family in ipairs {
    "mma", "mma.sp", "matrix-move", "wmma", "mbarrier", "cp.async", "cuda", "triton", "triton-dot",
  } do
    it(("has no wrong %s case, and refuses only wgmma"):format(family), function()
      local right, report = run("^" .. family:gsub("%p", "%%%0") .. "/")
      assert.is_true(right > 0, report)
      for line in report:gmatch "[^\n]+" do
        assert.is_true(not line:find "^refused " or line:find "'wgmma" ~= nil, line)
      end
    end)
  end
end)
