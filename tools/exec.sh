# shellcheck shell=bash
# Checks gpumem exec on programs that the nvcc of CUDA 12 and of CUDA 13 build.

# find_nvcc MAJOR: prints the folder of an installed toolkit of that version, if there is one.
find_nvcc() {
  local root
  for root in "${CUDA_HOME:-}" /usr/local/cuda; do
    if [[ -x $root/bin/nvcc && $("$root/bin/nvcc" --version) == *"release $1."* ]]; then
      echo "$root"
      return
    fi
  done
}

# need_nvcc MAJOR RELEASE: sets GPUMEM_SPEC_NVCC_MAJOR.
need_nvcc() {
  local root
  root=$(find_nvcc "$1")
  if [[ ! $root ]]; then
    root=$PWD/.tools/nvcc-$1
    need_conda "nvcc-$1" cuda-{nvcc-impl,cudart-dev,driver-dev,nvrtc-dev,profiler-api}="$2" \
      "cuda-version=$2"
  fi
  export "GPUMEM_SPEC_NVCC_$1=$root"
}

run_check_exec() {
  need_test_packages
  need_nvcc 12 12.6
  need_nvcc 13 13.0
  start_tally
  build_for_developers
  specs dev lua5.4 spec/emulate/with_nvcc.lua "$@"
  end_tally
}
