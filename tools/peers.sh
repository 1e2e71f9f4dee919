# shellcheck shell=bash
# Runs other people's clients of the Driver API under gpumem exec.

# start_peer NAME FOLDER [VARIABLE=VALUE...] -- [PYTEST_ARGUMENT...]: runs in the background.
# The environment starts empty, because tinygrad takes dozens of settings from it.
start_peer() {
  local output=$PWD/build/dev/peers/$1 folder=$2 settings=() root nvrtc
  shift 2
  while [[ $1 != -- ]]; do
    settings+=("$1")
    shift
  done
  root=$(find_cuda_root)
  nvrtc=$(nvrtc_in "$root")
  env -i PATH="$PATH" HOME="$HOME" PYTHONDONTWRITEBYTECODE=1 "${settings[@]}" \
    LD_LIBRARY_PATH="${nvrtc%/*}" CUDA_PATH="$root" NVRTC_PATH="$nvrtc" \
    GPUMEM_STANDIN="$STANDIN/libcuda.so.1" \
    lua5.4 build/dev/bin/gpumem exec --allow-leaks --timeout 900 -- \
    "$PYTHON" -m pytest "spec/peers/$folder" "${@:2}" >"$output.log" 2>&1 &
}

# finish_peer NAME PROCESS [PYTEST_ARGUMENT...]
finish_peer() {
  local output=build/dev/peers/$1 status=0 counts
  heading "$1 under gpumem exec"
  wait "$2" || status=$?
  # pytest's status for no tests: the arguments may have picked only those of another peer.
  if (($# > 2)) && grep -q 'exited with status 5$' "$output.log"; then return; fi
  cat "$output.log"
  read -ra counts < <(grep -E ' in [0-9.]+s' "$output.log" | tail -n 1 |
    awk '{ for (i = 2; i <= NF; i++) count[substr($i, 1, 4)] += $(i - 1) }
      END { print count["pass"] + 0, count["fail"] + count["erro"], count["skip"] + count["xfai"] }')
  tally "$status" "${counts[@]}"
}

# PyPI's torch needs gigabytes of CUDA libraries, so this one is conda-forge's. Its Python takes the
# other packages from .tools/python.
run_arrays_peer() {
  local version
  version=$("$PYTHON" -c 'import sysconfig; print(sysconfig.get_python_version())')
  need_conda torch "python=$version" 'pytorch=2.13.0=cpu_generic*'
  PYTHON=$PWD/.tools/torch/bin/python start_peer numpy-and-torch arrays \
    PYTHONPATH="$PWD/.tools/python/lib/python$version/site-packages" "$@"
  wait $!
}

run_peers() {
  need_build_packages
  need_cuda_toolkit
  need_python
  start_tally
  build_for_developers
  rm -rf build/dev/peers
  mkdir build/dev/peers
  # No tensor cores, whose sums the references do not match; no kernels cached by an earlier run;
  # no worker processes.
  local tinygrad=(TC=0 CACHELEVEL=0 PARALLEL=0) arrays bindings lupa nvrtc ptx
  local lua=(LUA_PATH_5_4="$PWD/lua/?.lua;;" LUA_CPATH_5_4="$PWD/build/dev/lib/lua/5.4/?.so")
  run_arrays_peer "${lua[@]}" -- "$@" &
  arrays=$!
  start_peer cuda-bindings bindings -- "$@"
  bindings=$!
  start_peer lupa hosts "${lua[@]}" -- "$@"
  lupa=$!
  start_peer tinygrad-ptx operations DEV=CUDA:PTX "${tinygrad[@]}" -- "$@"
  ptx=$!
  start_peer tinygrad-nvrtc operations DEV=CUDA:CUDA "${tinygrad[@]}" -- "$@"
  nvrtc=$!
  # Background commands do not hear Ctrl-C.
  trap 'jobs -p | xargs -r kill' EXIT
  finish_peer cuda-bindings "$bindings" "$@"
  finish_peer lupa "$lupa" "$@"
  finish_peer tinygrad-ptx "$ptx" "$@"
  finish_peer tinygrad-nvrtc "$nvrtc" "$@"
  finish_peer numpy-and-torch "$arrays" "$@"
  end_tally
}
