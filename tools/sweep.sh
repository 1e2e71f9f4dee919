# shellcheck shell=bash
# Fails each driver call in turn, under every built-in scenario and every resource.

SWEPT_RESOURCES=(pool async direct budget logging guard faulty)

# A sweep runs a scenario hundreds of times, and a shorter one makes the same kinds of calls.
sweep_settings() {
  case $1 in
  churn) echo --set operations=250 --set limit=8MiB ;;
  cross_stream) echo --set rounds=10 ;;
  fragmentation) echo --set rounds=1 --set limit=32MiB ;;
  out_of_memory) echo --set pieces=8 --set limit=8MiB ;;
  pruning) echo --set schedule=oneshot_1000 --set layers=2 --set size=4 ;;
  */transfers.lua) echo --gpus 2 ;;
  threads) echo --set threads=2 --set steps=16 ;;
  esac
}

# Prints each built-in scenario, then each of the specs' own, and whether it takes a resource.
list_swept() {
  lua5.4 - spec/scenario/swept/*.lua <<'END'
local function show(name, scenario)
  print(name, type(scenario) == "table" and (scenario.params or {}).resource and "allocates" or "")
end
for _, builtin in ipairs(require("gpumem.scenario").list()) do show(builtin.name, builtin) end
for _, path in ipairs(arg) do show(path, dofile(path)) end
END
}

# Prints the arguments of each sweep on a line.
list_sweeps() {
  local name kind resource
  while read -r name kind; do
    if [[ $kind == allocates ]]; then
      for resource in "${SWEPT_RESOURCES[@]}"; do
        echo "$name --set resource=$resource $(sweep_settings "$name")"
      done
    else
      echo "$name $(sweep_settings "$name")"
    fi
  done <<<"$1"
  # A guard stands on a pool unless it is told otherwise.
  printf 'spec/scenario/swept/blocks.lua --set resource=guard/%s\n' async direct
}

sweep_one() {
  local output status=0
  output=$(lua5.4 build/dev/bin/gpumem run --fail-each "$@" 2>&1) || status=$?
  if ((status == 0)); then
    echo "$*: $(grep -o '^Made [0-9,]* driver calls\? fail' <<<"$output")"
  else
    echo "$output"
  fi
  tally_one "$status"
}

run_sweep() {
  need_build_packages
  start_tally
  build_for_developers
  use_build dev
  heading "Failing each driver call"
  local swept sweeps sweep words
  swept=$(list_swept)
  mapfile -t sweeps < <(list_sweeps "$swept")
  for sweep in "${sweeps[@]}"; do
    (($(jobs -rp | wc -l) < $(nproc))) || wait -n || true
    read -ra words <<<"$sweep"
    sweep_one "${words[@]}" "$@" &
  done
  wait
  end_tally
}
