# shellcheck shell=bash
# The build folders under build/.

# build NAME [CMAKE_OPTION...]: quiet unless it fails. BUILD_TARGET names less than everything.
build() {
  local folder=build/$1 targets
  shift
  read -ra targets <<<"${BUILD_TARGET:-all}"
  mkdir -p "$folder"
  heading "Building in $folder"
  # Commands that run side by side take turns in a folder.
  # shellcheck disable=SC2094 # The folder is only locked.
  {
    flock 9
    if ! { cmake -S . -B "$folder" "$@" &&
      cmake --build "$folder" -j "$(nproc)" --target "${targets[@]}"; } \
      >"$folder/build.log" 2>&1; then
      grep -Ev '^\[ *[0-9/%]+\]' "$folder/build.log" >&2
      die "the build failed"
    fi
  } 9<"$folder"
}

# build_for_developers [NAME [CMAKE_OPTION...]]
build_for_developers() {
  build "${1:-dev}" -DGPUMEM_DEVELOPER=ON -DGPUMEM_CUDA_ROOT="$(find_cuda_root)" "${@:2}"
}

# Makes Lua find this build's modules first, and them find NVRTC.
use_build() {
  use_cuda_toolkit
  export LUA_PATH_5_4="$PWD/lua/?.lua;${LUA_PATH:-;}"
  export LUA_CPATH_5_4="$PWD/build/$1/lib/lua/5.4/?.so;${LUA_CPATH:-;}"
}
