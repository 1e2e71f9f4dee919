# shellcheck shell=bash
# Makes each kind of package, installs it outside the checkout, and uses it from another folder.

CHECKOUT=$PWD
PACKAGES=$PWD/build/packages

# use_installed FOLDER: whatever Lua finds must be under that folder.
use_installed() {
  cd "$(mktemp -d -p "$scratch")" || return
  cp "$scratch/trace.csv" .
  gpumem run churn --set operations=500
  gpumem run poison_lifecycle
  gpumem exec -- "$scratch/early_read" >exec.txt || grep '^  Race: .*demo_program.c:' exec.txt
  grep -q FAILED exec.txt
  gpumem replay trace.csv --report report.html
  grep -q '</html>' report.html
  lua5.4 - "$1" <<'END'
local worker <close> = assert(require("gpumem").worker())
local _, passed, module, library = assert(worker:call(function()
  local scenario, library = require "gpumem.scenario"
  return scenario.run("cross_stream").passed, package.searchpath("gpumem", package.cpath), library
end))
assert(passed)
for _, path in ipairs { module, library } do
  assert(path:find(arg[1], 1, true) == 1, path .. " is not from this package")
end
END
}

# rocks TREE ARGUMENT...
rocks() {
  luarocks --lua-version=5.4 --tree="$scratch/$1" "${@:2}"
}

use_rock() {
  eval "$(rocks "$1" path --bin)"
  use_installed "$scratch/$1/"
}

# LuaRocks builds inside a checkout, and git has only what is committed: hence a copy.
copy_checkout() {
  mkdir "$scratch/gpumem"
  git ls-files -z --cached --others --exclude-standard | grep -zv '^\.tools' |
    tar -c --null --ignore-failed-read -T - | tar -x -C "$scratch/gpumem"
  git -C "$scratch/gpumem" init -q
  git -C "$scratch/gpumem" add -A
  git -C "$scratch/gpumem" -c user.name=gpumem -c user.email= commit -q --no-gpg-sign -m Copy
}

rock_from_checkout() {
  git clone -q "$scratch/gpumem" "$scratch/checkout"
  cd "$scratch/checkout" || return
  luarocks lint gpumem-scm-1.rockspec
  rocks made make
  cd "$PACKAGES" || return
  rm -rf "$scratch/checkout"
  use_rock made
}

rock_from_binary_rock() {
  cd "$PACKAGES" || return
  rocks made pack gpumem
  rm -rf "$scratch/made"
  rocks binary install gpumem-scm-1.linux-*.rock
  use_rock binary
}

# use_on_older INTERPRETER VERSION FOLDER
use_on_older() {
  "$1" -e "assert(package.searchpath('gpumem', package.cpath):find('$3', 1, true) == 1)
    assert(dofile '$CHECKOUT/spec/luas/check.lua'():find '^Race')
    assert(require 'gpumem.npy' and _VERSION == 'Lua $2')
    assert(select(2, pcall(require, 'gpumem.scenario')):find 'needs Lua 5.4')"
}

# The rest are about the source and the Lua, so they save the time of optimizing.
rock_from_git() {
  CMAKE_BUILD_TYPE=None "$scratch/gpumem/run" rock --lua-version=5.3 --tree="$scratch/cloned"
  eval "$(luarocks --lua-version=5.3 --tree="$scratch/cloned" path)"
  use_on_older lua5.3 5.3 "$scratch/cloned/"
}

rock_from_source_rock() {
  local options=(--lua-version=5.1 --tree="$scratch/source")
  cd "$scratch" || return
  luarocks "${options[@]}" pack gpumem/build/gpumem-scm-1.rockspec
  CMAKE_BUILD_TYPE=None luarocks "${options[@]}" install gpumem-scm-1.src.rock \
    LUA_INCDIR=/usr/include/luajit-2.1
  eval "$(luarocks "${options[@]}" path)"
  use_on_older luajit 5.1 "$scratch/source/"
}

# Debian's LuaRocks does not know this Lua.
rock_for_lua_5_5() {
  PATH=$LUA_5_5/bin:$PATH
  cd "$scratch/gpumem" || return
  CMAKE_BUILD_TYPE=None luarocks --lua-version=5.5 --tree="$scratch/newest" make
  eval "$(luarocks --lua-version=5.5 --tree="$scratch/newest" path --bin)"
  ln -s /usr/share/lua/5.4/argparse.lua "$scratch/newest/share/lua/5.5"
  gpumem run cross_stream
}

# As docs/embedding.md says: with Lua as a shared library, then linked in, then from C++. Then
# a program without Lua.
build_hosts() {
  local example=$1 flags lua
  read -ra flags <<<"$(pkg-config --cflags lua5.4) $(pkg-config --cflags --libs gpumem)"
  for lua in -llua5.4 -l:liblua5.4.a; do
    cc -std=c11 -o host "$example"/{host,frames_on_host}.c "${flags[@]}" $lua -lm -pthread
    ./host "$example/filter.lua"
  done
  c++ -xc++ -o host - "${flags[@]}" -llua5.4 <<'END'
#include <gpumem.h>
#include <lua.hpp>
int main() { luaL_requiref(luaL_newstate(), "gpumem", luaopen_gpumem, 0); }
END
  ./host
  read -ra flags <<<"$(pkg-config --cflags --libs gpumem_alloc)"
  cc -std=c11 -o budget "$example/../alloc/budget.c" "${flags[@]}"
  ./budget sim
}

debian_package() {
  local example=$PWD/examples/host
  (cd build/demo && cpack -B "$scratch/cpack")
  cp "$scratch"/cpack/gpumem_*.deb "$PACKAGES"
  dpkg-deb --field "$PACKAGES"/gpumem_*.deb Depends | grep 'lua5.4.*lua-argparse.*libjansson'
  trap 'as_root dpkg --purge gpumem' EXIT
  as_root apt-get install -y --no-install-recommends "$PACKAGES"/gpumem_*.deb
  PATH=/usr/bin:$PATH
  use_installed /usr/
  use_on_older lua5.3 5.3 /usr/
  use_on_older luajit 5.1 /usr/
  LUA_CPATH='/usr/lib/lua/5.5/?.so' "$LUA_5_5/bin/lua" -lgpumem -e ''
  build_hosts "$example"
}

# check_package FUNCTION: quiet unless it fails.
check_package() {
  local status=0 start=$SECONDS
  # In the background, since a command whose status is tested would ignore `set -e`.
  ("$1") >"$PACKAGES/$1.log" 2>&1 &
  wait $! || status=$?
  if ((status == 0)); then
    echo "${1//_/ }: passed in $((SECONDS - start)) s"
  else
    tail -n 40 "$PACKAGES/$1.log"
    echo "${1//_/ }: FAILED"
  fi
  tally_one "$status"
}

# LuaRocks takes a source's URL from nowhere but a rockspec, so this writes one.
run_rock() {
  need_packages build-essential cmake libjansson-dev libxxhash-dev luarocks git
  local rockspec
  rockspec=$(<gpumem-scm-1.rockspec)
  mkdir -p build
  printf '%s\n' "${rockspec/'"git+file://."'/"[==[git+file://$PWD]==]"}" >build/gpumem-scm-1.rockspec
  luarocks "$@" install build/gpumem-scm-1.rockspec
}

run_packages() {
  need_build_packages luarocks git zip unzip file pkg-config
  start_tally
  build_for_all_luas
  rm -rf "$PACKAGES"
  mkdir "$PACKAGES"
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  cp examples/traces/distilgpt2_train.csv "$scratch/trace.csv"
  cc -g -o "$scratch/early_read" tools/demo_program.c build/demo/lib/gpumem-exec/libcudart.so.13
  copy_checkout
  # LuaRocks does not know of the system's argparse, and must not go to the network for it. An empty
  # list of servers would get the default ones.
  echo "rocks_provided = { argparse = '0.7.1-1' } rocks_servers = { '$scratch' }" \
    >"$scratch/luarocks.lua"
  export LUAROCKS_CONFIG=$scratch/luarocks.lua XDG_CACHE_HOME=$scratch/cache
  CMAKE_BUILD_PARALLEL_LEVEL=$(nproc)
  export CMAKE_BUILD_PARALLEL_LEVEL
  unset LUA_PATH LUA_CPATH LUA_PATH_5_4 LUA_CPATH_5_4 GPUMEM_INTERPRETER
  heading "Installing and using each package"
  local way
  for way in checkout binary_rock git source_rock; do
    check_package "rock_from_$way"
  done
  check_package rock_for_lua_5_5
  if has_command dpkg && ! dpkg --status gpumem &>/dev/null; then
    check_package debian_package
  else
    echo "debian package: skipped, since there is no dpkg or gpumem is installed already"
    echo "0 0 1" >>"$TALLY"
  fi
  echo "The packages are in build/packages."
  end_tally
}
