# shellcheck shell=bash
# The PTX that is checked in beside each CUDA source under src/ops, so that a build needs no toolkit.

PTX_ARCHITECTURES=(75 80 86 89 90 100 120)

# Sets `sources` to the files given, or to all.
find_cuda_sources() {
  sources=("$@")
  (($# > 0)) || mapfile -t sources < <(find src -name '*.cu' | sort)
}

# NVRTC 12.0 writes PTX 8.0, which every driver from 525 on accepts.
need_ptx_compiler() {
  need_build_packages
  need_conda nvrtc-12.0 cuda-nvrtc=12.0.76
  [[ -f build/dev/CMakeCache.txt ]] || build_for_developers
  cmake --build build/dev -j "$(nproc)" --target compile_ptx >build/dev/build.log 2>&1 ||
    die "the build failed: see build/dev/build.log"
}

# oldest_architecture FILE: 75, or 80 for a file named like attention_sm80.cu.
oldest_architecture() {
  [[ $1 =~ _sm([0-9]+)\.cu$ ]] && echo "${BASH_REMATCH[1]}" || echo "${PTX_ARCHITECTURES[0]}"
}

# Drops filler lines, and the unused variables of nv::target, which would cost device memory.
compile_ptx() {
  GPUMEM_NVRTC=$PWD/.tools/nvrtc-12.0/lib/libnvrtc.so.12 build/dev/compile_ptx "$1" \
    --gpu-architecture="compute_$(oldest_architecture "$1")" --std=c++17 \
    --include-path=. --include-path=src |
    grep -Ev '^.global .*_INTERNAL_.*2nv6target|^\s*(// (begin|end) inline asm)?$'
}

run_ptx() {
  local sources source
  find_cuda_sources "$@"
  need_ptx_compiler
  for source in "${sources[@]}"; do
    compile_ptx "$source" >build/new.ptx || die "$source does not compile"
    cmp -s build/new.ptx "${source%.cu}.ptx" || cp -v build/new.ptx "${source%.cu}.ptx"
  done
}

# assemble_ptx FILE ARCHITECTURE: prints a line, and fails if ptxas does or a kernel spills.
assemble_ptx() {
  .tools/ptxas/bin/ptxas --verbose --gpu-name "sm_$2" --output-file /dev/null "$1" 2>&1 |
    awk -v subject="$1 for sm_$2" '
      !/^ptxas info|bytes stack frame/ { print; bad = 1 }
      /Function properties for/ { kernel = $NF; kernels++ }
      /bytes spill stores/ && $5 > 0 { print kernel " spills " $5 " bytes"; bad = 1 }
      /Used [0-9]+ registers/ && $5 > registers { registers = $5 }
      END { bad = bad || kernels == 0
            printf "%s: %d kernels, at most %d registers, %s\n", subject, kernels, registers,
              bad ? "FAILED" : "no spills"
            exit bad }'
}

run_check_ptx() {
  local sources source status architecture
  find_cuda_sources "$@"
  need_ptx_compiler
  need_conda ptxas cuda-nvcc-tools=12.9
  start_tally
  heading "The checked-in PTX"
  export -f assemble_ptx
  for source in "${sources[@]}"; do
    status=0
    compile_ptx "$source" | cmp - "${source%.cu}.ptx" || status=$?
    ((status == 0)) || echo "run: ${source%.cu}.ptx is out of date; ./run ptx renews it" >&2
    tally_one "$status"
    status=0
    for architecture in "${PTX_ARCHITECTURES[@]}"; do
      ((architecture < $(oldest_architecture "$source"))) ||
        printf '%s\0' "${source%.cu}.ptx" "$architecture"
    done | xargs -0 -n 2 -P "$(nproc)" bash -o pipefail -c 'assemble_ptx "$@"' - || status=$?
    tally_one "$status"
  done
  end_tally
}
