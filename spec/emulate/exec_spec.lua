-- gpumem exec, on the cases of program.c. with_nvcc.lua has the programs that nvcc builds.

require "gpumem.busted"
local json = require "dkjson"
local scenario = require "gpumem.scenario"
local support = require "spec.support"

local PROGRAM = support.prefix .. "/spec/emulate/program"

-- "program.c:12", for the line with that comment.
local function line_of(name)
  local before = assert(support.read_file("spec/emulate/program.c"):match("^(.-)line: " .. name))
  return "program.c:" .. select(2, before:gsub("\n", "")) + 1
end

local function exec(...)
  local run = support.cli("exec", "--json", ...)
  return json.decode(run.stdout), run
end

local function failure_of(case, ...)
  local words = { ... }
  local result, run =
    exec(table.unpack(table.move({ "--", PROGRAM, case }, 1, 3, #words + 1, words)))
  assert.equal(1, run.status, run.stdout .. run.stderr)
  return result.failures[1], result
end

local function gpus_for(case)
  return case:find("^peer") and 2 or 1
end

local function has(text, ...)
  for _, part in ipairs { ... } do
    assert.matches(part, text, 1, true)
  end
end

describe("gpumem exec", function()
  it("passes a program that is right, and shows its output once", function()
    local run = support.cli("exec", "--seeds", "3", "--", PROGRAM, "clean", "--json", "-1")
    assert.same({ 0, ("abc\nPASSED %s on sim, 3 seeds\n"):format(PROGRAM), "" },
      { run.status, run.stdout, run.stderr })
    local result, quiet = exec("--", PROGRAM, "clean")
    assert.same({ true, "abc\n" }, { result.passed, quiet.stderr })
  end)

  for case in ([[free_in_destructor closed_stream beside_copy callback mappings answers graph
    peer_copies partly_written variable_range graph_from_pageable graph_memory noticed_launch
    prefetches plain_exit quick peer_lookups]]):gmatch("%S+") do
    it("finds nothing in " .. case, function()
      assert.passes(scenario.exec({ PROGRAM, case },
        { seeds = 3, gpus = gpus_for(case), timeout = 60 }))
    end)
  end

  for case, expected in pairs {
    race = { "Race", line_of "first fill", line_of "second fill", "cudaStreamWaitEvent" },
    per_thread = { "Race", "the default stream of thread 1", "the default stream of thread 2" },
    double_free = { "UseAfterFree", "frees block '" .. line_of "allocate" },
    long_copy = { "OutOfBounds", "past the end of the cudaMallocHost" },
    swapped_copy = { "DriverMisuse", "swapped" },
    unmapped_fill = { "DriverMisuse", "is it mapped" },
    destroyed_stream = { "DriverMisuse", "in the cudaStreamSynchronize (program.c:" },
    early_write = { "Race", "at offset 5000, and the host (" .. line_of "early write" },
    early_small_write = { "Race", "at offset 150, and the host changes" },
    early_read = { "Race", "writes block", "the host (" .. line_of "early read" },
    host_overrun = { "OutOfBounds", "the host writes", "at offset 10" },
    trap = { "Fault", "doomed", "launched at program.c:" },
    child = { "Race" },
    short_grid = { "UninitializedRead", "at offset 64", "round its count of blocks up" },
    never_written = { "UninitializedRead", "at offset 0", line_of "allocate" },
    peer_after_free = { "Race", line_of "far fill" },
    peer_race = { "Race", "cudaMemcpyPeerAsync" },
    graph_freed = { "UseAfterFree", line_of "captured allocation", "after the cudaFreeAsync" },
    graph_unfreed = { "DriverMisuse", line_of "captured allocation", "AutoFreeOnLaunch" },
    graph_race = { "Race", "a graph's branch 2 (" .. line_of "captured fill" },
    ignored_capture = { "DriverMisuse", line_of "spoil", "made no graph" },
    ignored_launch = { "DriverMisuse", "cudaLaunchCooperativeKernel", "(2048,1,1) threads" },
    spoiled_capture = { "DriverMisuse", "cudaGraphInstantiate", "is null" },
  } do
    it("finds the one bug of " .. case, function()
      local failure = failure_of(case, "--allow-leaks", "--gpus", tostring(gpus_for(case)))
      assert.same({ 1, expected[1] }, { #failure.findings, failure.findings[1].kind })
      has(failure.findings[1].message, table.unpack(expected))
      assert.not_matches("stream:", failure.message)
    end)
  end

  it("gives each line's leaks, also those that a reset would hide", function()
    for _, case in ipairs { "leak", "leak_before_reset" } do
      local leaks = failure_of(case).leaks
      assert.same({ 1, 3, 3 << 14, line_of "allocate" },
        { #leaks, leaks[1].blocks, leaks[1].bytes, leaks[1].where })
    end
    assert.passes(scenario.exec({ PROGRAM, "leak" }, { allow_leaks = true }))
  end)

  it("fails for a status, a child that went unchecked, and an unsupported call", function()
    has(failure_of("no_such_case").message, "exited with status 64")
    has(failure_of("killed_child").message, "the process 'program'", "unchecked")
    assert.equal(1, select(2, failure_of("unsupported").message:gsub("cudaMallocArray", "")))
  end)

  it("follows a shell, with the environment, folder and input that it is given", function()
    local script = 'test "$WORD" = "a b" && test -d emulate && "$0" race'
    local result = scenario.exec({ "sh", "-c", script, PROGRAM },
      { env = { WORD = "a b" }, cwd = "spec" })
    assert.equal("Race", result.failures[1].findings[1].kind)
    assert.matches("^cd spec && env 'WORD=a b' gpumem exec %-%-seed 0 %-%- sh ",
      result.failures[1].command)
    local run = support.shell(support.command(support.interpreter, support.prefix .. "/bin/gpumem",
      "exec", "--seeds", "2", "--", "sh", "-c", 'read case && "$0" "$case"', PROGRAM)
      .. " <" .. support.temp_file("input", "clean\n"))
    assert.equal(0, run.status, run.stdout)
  end)

  it("has the cards that it is asked for", function()
    local _, run = exec("--gpus", "3", "--memory", "1MiB", "--", PROGRAM, "cards")
    assert.equal("3 of 1048576\n", run.stderr)
    local failure = failure_of("clean", "--memory", "20KiB")
    has(failure.command, "--memory 20KiB -- ")
    has(failure.message, "status 3")
  end)

  it("refuses what it cannot run, with the reason", function()
    for words, reason in pairs {
      [{ "--", PROGRAM, "static_runtime" }] = "-cudart shared', or in CMake set "
        .. "CMAKE_CUDA_RUNTIME_LIBRARY=Shared",
      [{ "--", PROGRAM, "machine_code" }] = "-arch=sm_90",
      [{ "--", PROGRAM, "damaged" }] = "Corrupt: a fat binary is damaged",
      [{ "--", "true" }] = "true never used CUDA",
      [{ "--", "./nothing" }] = "cannot run ./nothing",
      [{ "--gpus", "33", "--", "true" }] = "from 1 to 32 GPUs",
      [{ "--memory", "much", "--", "true" }] = "--memory",
      [{ "--fail", "cudaWhat:1", "--", "true" }] = "'cudaWhat' cannot be made to fail",
      [{ "--fail", "cuMemcpyHtoD:1", "--", "true" }] = "cuMemcpyAsync for any copy",
      [{ "--log", PROGRAM, "--", PROGRAM }] = "would replace the program",
    } do
      local result, run = exec(table.unpack(words))
      assert.equal(2, run.status)
      has(result.error, reason)
    end
    support.raises("list of strings", scenario.exec, { PROGRAM, 1 })
    support.raises("unknown option", scenario.exec, { PROGRAM }, { device = "cpu" })
    support.raises("no driver call", scenario.exec, { PROGRAM }, { inject = { { call = "x" } } })
    support.raises("never used CUDA", function() assert.passes(scenario.exec { "true" }) end)
  end)

  it("fails each allocation, which a program may give up on but must not ignore", function()
    local result = exec("--fail-each", "--", PROGRAM, "clean")
    assert.same({ true, 3, 2 }, { result.passed, result.runs, result.fail_each.injected })
    local failure = failure_of("sloppy", "--fail-each")
    assert.same({ "cuMemAlloc:2", 1 }, { failure.fail, #failure.leaks })
    has(failure.message, "The call that failed: cudaMalloc (program.c:")
    has(failure_of("clean", "--fail", "cudaMalloc:3").message, "never came to")
    assert.passes(scenario.exec({ "sh", "-c", '"$0" sloppy >/dev/null', PROGRAM },
      { inject = { { call = "cuMemAlloc", times = math.huge } } }))
  end)

  it("counts the calls to fail through all of a run's processes", function()
    local result = exec("--fail-each", "--", "sh", "-c", '"$0" clean && "$0" sloppy', PROGRAM)
    assert.same({ 4, 1, "cuMemAlloc:4" },
      { result.fail_each.injected, #result.failures, result.failures[1].fail })
  end)

  it("gives the leaks of physical memory, registered memory and a kernel's malloc", function()
    local found = {}
    for i, leak in ipairs(failure_of("other_leaks").leaks) do
      found[i] = { leak.bytes, leak.where }
    end
    assert.same({ { 2 << 20, line_of "create" }, { 100, line_of "register" },
      { 24, "a malloc in kernel 'k'" } }, found)
  end)

  it("checks a child that has dropped the library path", function()
    local script = support.temp_file("child.lua", [[
      package.cpath = arg[1] .. "/spec/emulate/?.so"
      require "c_library"(8, 64)
    ]])
    local result = scenario.exec { "env", "-u", "LD_LIBRARY_PATH", support.interpreter, script,
      support.prefix }
    has(result.failures[1].findings[1].message, "c_library.c:")
  end)

  it("names a __managed__ variable as the reason why a second GPU cannot be used", function()
    local failure = failure_of("peer_managed", "--gpus", "2")
    assert.same({}, failure.findings)
    has(failure.message, "cannot run code on a second GPU if its file has a __managed__ variable")
  end)

  it("takes the runtime's name for an allocation in an injection", function()
    local result = scenario.exec({ PROGRAM, "sloppy" },
      { inject = { { call = "cudaMalloc", after = 1 } } })
    has(result.failures[1].message, "The call that failed: cudaMalloc")
  end)

  it("says that kernels never overlap, if one hangs while another waits to run", function()
    local result = scenario.exec({ PROGRAM, "waits_for_kernel" },
      { env = { GPUMEM_KERNEL_STEPS = "1000" } })
    has(result.failures[1].message, "kernels never overlap")
  end)

  it("keeps its files in TMPDIR, and leaves none", function()
    local folder = support.temp_path("tmp")
    local run = support.shell(support.command("mkdir", folder) .. " && "
      .. support.command("env", "TMPDIR=" .. folder, support.interpreter,
        support.prefix .. "/bin/gpumem", "exec", "--", "sh", "-c",
        'ls "$TMPDIR"/*/gpumem-exec && "$0" clean', PROGRAM)
      .. " && " .. support.command("rmdir", folder))
    assert.equal(0, run.status, run.stdout .. run.stderr)
  end)

  it("says where a program crashed", function()
    if support.sanitized then
      support.skip(pending, "sanitizer", "a sanitizer takes the crash for itself")
    end
    has(failure_of("unchecked", "--fail-each").message, "signal 11", line_of "unchecked")
  end)

  it("writes the log and the report", function()
    local report = support.temp_path("report.html")
    for _, name in ipairs { "log.csv", "log.jsonl" } do
      local log = support.temp_path(name)
      failure_of("race", "--log", log, "--report", report)
      local replay = json.decode(support.cli("replay", log, "--json").stdout)
      assert.equal(1 << 14, replay.peak_live_bytes)
      has(support.read_file(log), line_of "allocate")
    end
    has(support.read_file(report), "cudaStreamWaitEvent", "</html>")
  end)

  it("leaves no process after a timeout or Ctrl-C", function()
    local result, run = exec("--timeout", "1.5", "--", PROGRAM, "hang")
    has(result.failures[1].message, "Timeout")
    has(result.failures[1].command, "--timeout 1.5")
    assert.is_nil(io.open("/proc/" .. assert(run.stderr:match("%d+"))))
    local output = support.temp_path("pid")
    run = support.shell(("env --default-signal=INT %s >%s & until test -s %s; do sleep 0.05; done; "
      .. "kill -INT $!; wait $!"):format(support.command(support.interpreter,
      support.prefix .. "/bin/gpumem", "exec", "--", PROGRAM, "hang"), output, output))
    assert.equal(130, run.status)
    -- An interpreter with no handler for the signal dies before the program has been ended.
    assert.equal(0, support.shell(("timeout 20 sh -c 'while test -e /proc/%s; do sleep 0.05; done'")
      :format(support.read_file(output):match("%d+"))).status)
  end)

  it("gives a Lua host and its C libraries one simulator", function()
    local script = support.temp_file("host.lua", [[
      package.cpath = arg[1] .. "/spec/emulate/?.so;" .. package.cpath
      local gpumem = require "gpumem"
      local device = assert(gpumem.device("sim"))
      local block <close> = assert(gpumem.resource.pool(device):allocate(64, nil, "shared"))
      assert(device:stream():fill(block, 1) and require "c_library"(block.ptr, 64) == 0)
      assert(device == gpumem.device("cuda") and device:synchronize() and #device:findings() == 1)
      device:clear_findings()
    ]])
    local failure = scenario.exec { support.interpreter, script, support.prefix }.failures[1]
    assert.equal(failure.findings[1].message, failure.message)
    has(failure.message, "host.lua:5", "c_library.c:", "block 'shared'")
  end)
end)

describe("run:exec", function()
  local function run_case(case, options, expected)
    return assert(scenario.run(function(run)
      run:phase(case)
      local result = run:exec({ "sh", "-c", '"$0" "$1" >/dev/null', PROGRAM, case })
      assert(result.passed == (case == "clean") or case == "sloppy")
      return expected and run:expect(expected)
    end, options))
  end

  it("makes a program's bugs the scenario's, unless they are expected", function()
    assert.passes(run_case("clean", { seeds = 2 }))
    local failure = run_case("race", {}).failures[1]
    assert.same({ "race", "Race" }, { failure.phase, failure.message:match("^%a+") })
    assert.passes(run_case("race", {}, "Race"))
    has(run_case("leak", {}).failures[1].message, "leak: 3 blocks")
    support.fails("InvalidArgument", scenario.run(function(run) run:exec { "true" } end))
  end)

  it("has its allocations failed by the sweep", function()
    local result = run_case("clean", { fail_each = true })
    assert.same({ true, 0 }, { result.passed, result.fail_each.unreached })
    assert.equal("cudaMalloc:2", run_case("sloppy", { fail_each = true }).failures[1].fail)
    assert.is_false(run_case("sloppy", { fail = "cuMemAlloc:2" }).passed)
  end)
end)
