# shellcheck shell=bash
# Refuses each host allocation in turn, in each area of the API.

# starve_area BUILD AREA
starve_area() {
  local folder output status=0
  # In memory if possible, since many runs write a file and sync it.
  folder=$(mktemp -d -p /dev/shm 2>/dev/null || mktemp -d)
  output=$(OPENBLAS_NUM_THREADS=1 "build/$1/spec/starve/starving_host" spec/starve/run.lua "$2" \
    "$folder" 2>&1 >/dev/null) || status=$?
  rm -rf "$folder"
  # Starved sinks rightly say that they lost records, hundreds of times.
  sed '/^gpumem: .* sink lost [0-9]* records*$/d' <<<"$output"
  if ((status == 77)); then echo "0 0 1" >>"$TALLY"; else tally_one "$status"; fi
}

# starve BUILD [AREA...]
starve() {
  local areas=("${@:2}") area
  ((${#areas[@]} > 0)) || mapfile -t areas < <(basename -s .lua spec/starve/areas/*.lua)
  cmake --build "build/$1" --target starving_host >>"build/$1/build.log" || die "the build failed"
  use_build "$1"
  heading "Refusing each host allocation in build/$1"
  for area in "${areas[@]}"; do
    (($(jobs -rp | wc -l) < $(nproc))) || wait -n || true
    starve_area "$1" "$area" &
  done
  wait
}

run_starve() {
  need_build_packages libopenblas0-pthread
  start_tally
  if [[ ${1:-} == --sanitize ]]; then
    build_sanitized address,undefined
    ASAN_OPTIONS=detect_leaks=0 starve address "${@:2}"
  else
    build_for_developers
    starve dev "$@"
  fi
  end_tally
}
