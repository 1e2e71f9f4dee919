# shellcheck shell=bash
# Builds the benchmarks, fetches their peers, and hands over to bench/run.lua. A peer that cannot be
# had is no failure: its rows say that it is missing.

# Later releases have the pool inside the library, with a CUDA runtime that cannot be stubbed.
RMM_PACKAGES=(librmm-cu13==26.4.0 rapids-logger==0.2.3)

need_rmm() {
  local prefix=.tools/rmm
  [[ $(cat $prefix/.packages 2>/dev/null) == "${RMM_PACKAGES[*]}" ]] && return
  (need_python) || return
  heading "Installing from PyPI: ${RMM_PACKAGES[*]}"
  rm -rf $prefix
  "$PYTHON" -m pip install --quiet --disable-pip-version-check --only-binary :all: --no-deps \
    --target $prefix "${RMM_PACKAGES[@]}" && echo "${RMM_PACKAGES[*]}" >$prefix/.packages
}

build_rmm_side() {
  local rmm=$PWD/.tools/rmm/librmm logger=$PWD/.tools/rmm/rapids_logger input stale=
  local library=build/bench/bench/rmm_side.so
  need_rmm && (need_cuda_toolkit) || return
  for input in bench/sides/{rmm.cpp,workload.h} .tools/rmm/.packages; do
    [[ $library -nt $input ]] || stale=1
  done
  [[ $stale ]] || return 0
  heading "Building $library"
  c++ -std=c++17 -O3 -DNDEBUG -shared -fPIC -fvisibility=hidden -o $library bench/sides/rmm.cpp \
    -DRMM_LOG_ACTIVE_LEVEL=RAPIDS_LOGGER_LOG_LEVEL_OFF \
    -DLIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE \
    -isystem "$rmm/include" -isystem "$rmm/include/rapids" -isystem "$logger/include" \
    -isystem "$(find_cuda_root)/include" -L"$rmm/lib64" -L"$logger/lib64" \
    -Wl,--no-as-needed -lrmm -lrapids_logger \
    -Wl,-z,defs,-Bsymbolic-functions,-rpath,"$rmm/lib64:$logger/lib64"
}

# NumPy and torch, unless GPUMEM_BENCH_PYTHON names a Python that has them.
need_bench_python() {
  local prefix=$PWD/.tools/bench-python
  [[ ${GPUMEM_BENCH_PYTHON:-} ]] && return
  export GPUMEM_BENCH_PYTHON=$prefix/bin/python
  (need_environment "$prefix" bench/requirements.txt)
}

run_bench() {
  local arguments=() argument peers
  for argument; do
    if [[ $argument == -h || $argument == --help ]] && has_command lua5.4; then
      exec lua5.4 bench/run.lua --help
    fi
    [[ $argument == [^/]*.* && -f $OLDPWD/$argument ]] && argument=$OLDPWD/$argument
    arguments+=("$argument")
  done
  # Standard output is for the results alone.
  {
    need_build_packages libsqlite3-dev libopenblas0-pthread
    BUILD_TARGET=benchmarks build_for_developers bench -DCMAKE_BUILD_TYPE=Release \
      -DGPUMEM_ASSERTIONS=OFF
    use_cuda_toolkit
    peers=$(lua5.4 bench/run.lua --peers "${arguments[@]}")
    if grep -qx rmm <<<"$peers"; then
      build_rmm_side || echo "run: going on without RMM"
    fi
    if grep -qx python <<<"$peers"; then
      need_bench_python || echo "run: going on without NumPy and torch"
    fi
  } >&2
  lua5.4 bench/run.lua "${arguments[@]}"
}

# Every row once, at a small size, with the stand-in for a GPU. It fetches no peer.
run_smoke() {
  need_build_packages libopenblas0-pthread
  start_tally
  build_for_developers
  use_cuda_toolkit
  heading "The benchmarks, at small sizes, on the stand-in driver"
  local findings=$PWD/build/dev/smoke.findings status=0
  rm -f "$findings"
  LD_LIBRARY_PATH=$STANDIN${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} GPUMEM_STANDIN_FINDINGS=$findings \
    GPUMEM_BENCH_PYTHON=${GPUMEM_BENCH_PYTHON:-$PYTHON} \
    timeout 600 lua5.4 bench/run.lua --smoke --build build/dev all | tee build/dev/smoke.log ||
    status=$?
  grep -q 'none of this is a GPU figure' build/dev/smoke.log || status=1
  tally "$status" $((status == 0)) 0 0
  tally_findings "$findings"
  end_tally
}
