# shellcheck shell=bash
# The tour. Each stop shows the command that it runs.

# stop TITLE STATUS ARGUMENT...: runs gpumem, which must exit with that status.
stop() {
  local status=0
  heading "$1"
  echo "\$ gpumem ${*:3}"
  lua5.4 build/demo/bin/gpumem "${@:3}" || status=$?
  ((status == $2)) || die "gpumem should have exited with $2, not $status"
}

# Sets `program` to examples/exec if there is an nvcc to build it, and else to one in plain C.
build_cuda_program() {
  local root
  root=$(find_nvcc 13)
  root=${root:-$(find_nvcc 12)}
  program=build/demo/example/smooth
  if [[ $root ]] && cmake -S examples/exec -B build/demo/example \
    -DCMAKE_CUDA_COMPILER="$root/bin/nvcc" >/dev/null && cmake --build build/demo/example >/dev/null
  then
    return
  fi
  program=build/demo/early_read
  cc -g -o "$program" tools/demo_program.c build/demo/lib/gpumem-exec/libcudart.so.13
}

run_demo() {
  need_build_packages
  build demo
  use_build demo
  local report=build/demo/report.html program
  stop "1. What does training DistilGPT2 hold at its peak, and which card would fit it?" 0 \
    replay examples/traces/distilgpt2_train.csv --fit --report $report
  stop "2. A race between two streams, caught on the simulated GPU" 1 \
    run examples/scenarios/buggy/missing_wait.lua
  heading "The fix"
  diff examples/scenarios/{buggy,fixed}/missing_wait.lua | grep '^>  ' || true
  stop "The same scenario with the fix, in 50 different orders" 0 \
    run examples/scenarios/fixed/missing_wait.lua --seeds 50
  build_cuda_program
  stop "3. A bug in an ordinary CUDA program, found with no GPU" 1 exec -- "$program"
  stop "4. The life of a poisoned context" 0 run poison_lifecycle
  stop "5. Pruning on a schedule, against its golden trace" 0 run pruning
  heading "Next"
  echo "Open the report of the replay: $PWD/$report"
  echo "The command is build/demo/bin/gpumem. Try it on a PyTorch snapshot of your own."
}
