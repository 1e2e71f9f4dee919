# shellcheck shell=bash
# Runs tests and counts them. Each run adds a line of "passed failed skipped" to the tally, a file
# that .ci/run shares among commands through GPUMEM_TALLY.

TALLY=${GPUMEM_TALLY:-build/tally}

# The folder that holds the stand-in libcuda.so.1.
# shellcheck disable=SC2034 # The other parts use it.
STANDIN=$PWD/build/dev/lib/gpumem-exec

start_tally() {
  mkdir -p build
  [[ ${GPUMEM_TALLY:-} ]] || : >"$TALLY"
}

# Prints the totals, and fails if anything failed or nothing passed.
end_tally() {
  awk '{ passed += $1; failed += $2; skipped += $3 }
    END { printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped
          exit failed > 0 || passed == 0 }' "$TALLY"
}

# tally STATUS PASSED FAILED SKIPPED: a crash, or a run of nothing, counts as a failure.
tally() {
  local failed=$3
  if ((failed == 0 && ($1 != 0 || $2 == 0))); then
    echo "run: that run passed no test or ended badly (status $1)" >&2
    failed=1
  fi
  ((failed == 0)) || echo "run: that makes $failed more failed" >&2
  echo "$2 $failed $4" >>"$TALLY"
}

# tally_one STATUS: a command that is a single test.
tally_one() {
  tally "$1" $(($1 == 0)) 0 0
}

# show_failures LOG: the specs that failed, and what led up to the first failures that were tallied,
# or else to the end.
show_failures() {
  {
    grep -aE -m 10 -A 1 '^(Failure|Error) -> ' "$1"
    grep -aE -m 2 -B 20 'run: that makes [0-9]+ more failed$' "$1" || tail -n 20 "$1"
  } | cut -c 1-200
}

# A C test skips only for want of the CUDA toolkit, so in CI a skip is a failure.
c_tests() {
  local log=build/$1/ctest.log status=0 passed skipped=0
  heading "C tests in build/$1"
  (cd "build/$1" && ctest --output-on-failure -j "$(nproc)") >"$log" 2>&1 || status=$?
  if ((status == 0)); then grep -E 'Test +#' "$log"; else cat "$log"; fi
  passed=$(grep -Ec 'Test +#.* Passed' "$log") || true
  [[ ${GPUMEM_SPEC_CI:-} ]] || skipped=$(grep -Ec 'Test +#.*\*Skipped' "$log") || true
  tally "$status" "$passed" $(($(grep -Ec 'Test +#' "$log") - passed - skipped)) "$skipped"
}

# tally_specs LOG COMMAND...: the command ends with a line like busted's.
tally_specs() {
  local status=0 counts
  "${@:2}" 2>&1 | tee "$1" || status=$?
  read -ra counts < <(awk '/^[0-9]+ success(es)? \// { line = $1 " " $4 + $7 " " $10 }
    END { print line ? line : "0 0 0" }' "$1")
  tally "$status" "${counts[@]}"
}

# specs BUILD INTERPRETER [BUSTED_ARGUMENT...]
specs() {
  local name=build/$1/${GPUMEM_DEVICE:-sim}-${2##*/}
  use_build "$1"
  heading "Specs in build/$1, under ${2##*/}, on ${GPUMEM_DEVICE:-sim}"
  # Kernels are compiled afresh in each run, and not into the user's own cache.
  rm -rf "$name.cache"
  XDG_CACHE_HOME=$PWD/$name.cache GPUMEM_SPEC_LUA=$2 GPUMEM_INTERPRETER=$2 \
    tally_specs "$name.log" timeout 1200 "$2" spec/runner.lua -o plainTerminal "${@:3}"
}

# tally_findings FILE: each finding that the stand-in driver left there is a failure.
tally_findings() {
  [[ -s $1 ]] || return 0
  echo "run: the stand-in driver found these:" >&2
  cat "$1" >&2
  tally 1 0 "$(wc -l <"$1")" 0
}

# specs_on_standin BUILD [BUSTED_ARGUMENT...]
# As on a machine with a GPU: through the loader, and without the simulator's extras.
specs_on_standin() {
  local findings=$PWD/build/$1/specs.findings
  rm -f "$findings"
  LD_LIBRARY_PATH=$PWD/build/$1/lib/gpumem-exec${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} GPUMEM_DEVICE=cuda \
    GPUMEM_STANDIN_GPUS=2 GPUMEM_STANDIN_FINDINGS=$findings specs "$1" lua5.4 "${@:2}"
  tally_findings "$findings"
}

need_test_packages() {
  need_build_packages lua-busted lua-dkjson libopenblas0-pthread locales xz-utils zstd
}

# The specs for every device. The folders left out choose their own.
portable_specs() {
  find spec -name '*_spec.lua' | sort |
    grep -Ev '^spec/((cache|doctor|emulate|luas|manual|scenario|sim|trace|report)/|host/example)'
}

# all_tests BUILD
all_tests() {
  c_tests "$1"
  # Again on other devices, once with the incremental collector. A real GPU takes one at a time.
  local portable others
  mapfile -t portable < <(portable_specs)
  {
    GPUMEM_DEVICE=${GPUMEM_DEVICE:-cpu} specs "$1" "$PWD/build/$1/spec/c/lua_host" "${portable[@]}"
    specs_on_standin "$1" "${portable[@]}"
  } >"build/$1/others.log" 2>&1 &
  others=$!
  [[ ! ${GPUMEM_DEVICE:-} ]] || wait $others || true
  specs "$1" lua5.4
  wait $others || tally 1 0 1 0
  cat "build/$1/others.log"
}

run_test() {
  need_test_packages
  start_tally
  build_for_developers
  if (($# > 0)); then
    specs dev lua5.4 "$@"
  else
    all_tests dev
  fi
  end_tally
}

run_browser() {
  need_test_packages
  need_packages chromium fonts-dejavu-core
  start_tally
  build_for_developers
  specs dev lua5.4 spec/report/in_browser.lua "$@"
  end_tally
}

# build_sanitized SANITIZERS: in a folder that is named after the first.
build_sanitized() {
  build_for_developers "${1%%,*}" -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS=-O1 -DGPUMEM_SANITIZE="$1"
}

# ThreadSanitizer is slow, and finds nothing in one thread. The cpu device has threads of its own.
threaded_specs() {
  grep -rlE --include='*_spec.lua' 'thread[("]|threads"|parallel|"cpu"|gpumem exec' spec | sort
  echo spec/builtin_scenarios_spec.lua
}

run_sanitize() {
  need_test_packages
  start_tally
  # GCC 12's runtimes expect a header before a loaded library's thread-local block if that happens
  # to start 16 bytes into a page. glibc has had none since 2.25, so they crash on a made-up range.
  # Without the interceptor, the leak check still scans those blocks, as the loader's allocations.
  local common="allocator_may_return_null=1 intercept_tls_get_addr=0"
  export GPUMEM_SPEC_SANITIZED=1 ASAN_OPTIONS=$common
  export TSAN_OPTIONS="$common halt_on_error=1 atexit_sleep_ms=0"
  export UBSAN_OPTIONS=print_stacktrace=1
  local sanitizers
  for sanitizers in address,undefined thread; do
    build_sanitized $sanitizers
    c_tests "${sanitizers%%,*}"
  done
  # Side by side, since each run of the specs keeps only one core busy.
  local threaded=("$@")
  (($# > 0)) || mapfile -t threaded < <(threaded_specs)
  specs thread "$PWD/build/thread/spec/c/lua_host" "${threaded[@]}" >build/thread/output.log 2>&1 &
  local thread_run=$!
  specs address "$PWD/build/address/spec/c/lua_host" "$@"
  wait "$thread_run" || tally 1 0 1 0
  cat build/thread/output.log
  end_tally
}

run_fuzz() {
  need_build_packages clang libclang-rt-dev
  start_tally
  local folder=build/fuzz source name status
  mkdir -p $folder
  heading "Building in $folder"
  CC=clang cmake -S . -B $folder -DGPUMEM_DEVELOPER=ON -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS=-O1 \
    -DGPUMEM_SANITIZE=address,undefined,fuzzer-no-link >$folder/build.log
  for source in spec/c/fuzz_*.c; do
    name=$(basename "$source" .c) status=0
    cmake --build $folder -j "$(nproc)" --target "$name" >>$folder/build.log
    mkdir -p "$folder/corpus/$name"
    "$folder/spec/c/$name" -seed=1 -max_total_time="${1:-10}" -timeout=10 -max_len=8192 \
      -artifact_prefix=$folder/ "$folder/corpus/$name" spec/fixtures >"$folder/$name.log" 2>&1 ||
      status=$?
    echo "$name: $(tail -n $((status == 0 ? 1 : 60)) "$folder/$name.log")"
    tally_one "$status"
  done
  end_tally
}
