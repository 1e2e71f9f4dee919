# shellcheck shell=bash
# Runs gpumem on the other Luas, and in real programs that embed them.

LUA_5_5=$PWD/.tools/lua-5.5

need_other_luas() {
  # nginx needs OpenResty's LuaJIT, and apt would replace the other with it.
  need_packages lua5.3 liblua5.3-dev luajit2 libluajit2-5.1-dev lua-compat53-dev
  need_conda lua-5.5 lua=5.5 luarocks
}

build_for_all_luas() {
  need_other_luas
  build demo "-DGPUMEM_LUA=5.4;5.3;luajit;$LUA_5_5/include"
}

# build_uses VERSION HEADERS: as a host of that Lua would.
build_uses() {
  local name=gpumem-$1 flags
  read -ra flags < <(PKG_CONFIG_PATH=build/demo/lib/pkgconfig pkg-config --cflags --libs "${name%-5.4}")
  mkdir -p build/demo/spec/luas
  cc -shared -fPIC -o "build/demo/spec/luas/uses_$1.so" spec/luas/uses.c -I"$2" "${flags[@]}"
}

# with_lua VERSION COMMAND...: it finds that Lua's gpumem in build/demo.
with_lua() {
  local share=/usr/share/lua/${1/5.5/5.4}
  env -u LUA_PATH_5_4 -u LUA_CPATH_5_4 -u GPUMEM_INTERPRETER \
    LUA_PATH="$PWD/build/demo/share/lua/$1/?.lua;$PWD/spec/luas/?.lua;$share/?.lua;$share/?/init.lua;;" \
    LUA_CPATH="$PWD/build/demo/lib/lua/$1/?.so;;" timeout 300 "${@:2}"
}

# prints NAME PATTERN COMMAND...
prints() {
  local output status=0
  output=$("${@:3}" 2>&1) || true
  grep -Eq "$2" <<<"$output" || status=1
  if ((status == 0)); then echo "$1: passed"; else printf '%s: FAILED\n%s\n' "$1" "$output"; fi
  tally_one $status
}

# serve VERSION CONFIGURATION COMMAND...: starts a server on loopback, and prints its answer.
serve() {
  local port file=$PWD/build/demo/$2 server
  port=$("$PYTHON" -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
  sed "s/@PORT@/$port/" "spec/luas/$2" >"$file"
  with_lua "$1" "${@:3}" "$file" &
  server=$!
  curl --silent --show-error --noproxy '*' --retry 20 --retry-delay 1 --retry-connrefused \
    "http://127.0.0.1:$port/" || true
  pkill -P $server
  wait $server
}

real_hosts() {
  local race="^Race: .*'number'.*check.lua" script='io.write(require "check"(), "\n")'
  heading "Real hosts"
  prints luajit "$race" with_lua 5.1 luajit -e "$script"
  prints "Lua 5.5" "$race" with_lua 5.5 "$LUA_5_5/bin/lua" -e "$script"
  prints Neovim "$race" with_lua 5.1 nvim --clean --headless -c "lua $script" -c quit
  prints nginx "$race" serve 5.1 nginx.conf /usr/sbin/nginx -e stderr -p "$PWD/build/demo" -c
  prints HAProxy "$race" serve 5.3 haproxy.cfg /usr/sbin/haproxy -db -f
  prints "lupa's default runtime" "$race" with_lua 5.5 "$PYTHON" -c 'import lupa
with lupa.allow_lua_module_loading():
    print(lupa.LuaRuntime().eval("require [[check]]()"))'
}

run_hosts() {
  need_test_packages
  need_other_luas
  need_packages neovim nginx libnginx-mod-http-lua haproxy curl procps pkg-config
  need_python
  start_tally
  build_for_all_luas
  build_uses 5.1 /usr/include/luajit-2.1
  build_uses 5.3 /usr/include/lua5.3
  build_uses 5.4 /usr/include/lua5.4
  build_uses 5.5 "$LUA_5_5/include"
  local -A interpreters=([5.1]=luajit [5.3]=lua5.3 [5.4]=lua5.4 [5.5]=$LUA_5_5/bin/lua)
  local version other runner name
  for version in 5.1 5.3 5.4 5.5; do
    heading "The portable specs, under ${interpreters[$version]}"
    runner=(spec/runner.lua --lpath='./?.lua' -o plainTerminal)
    [[ $version != 5.1 ]] || runner+=(spec/luas/on_luajit.lua)
    [[ $version != 5.5 ]] || runner=(spec/luas/without_busted.lua)
    tally_specs build/demo/busted.log \
      with_lua $version "${interpreters[$version]}" "${runner[@]}" spec/luas/portable_spec.lua
    for other in 5.1 5.3 5.4 5.5; do
      [[ $other == "$version" ]] || prints "it refuses the module for $other" \
        "built for Lua(JIT| $other), and the host is Lua(JIT| $version)" \
        with_lua $other "${interpreters[$version]}" -lgpumem -e ''
    done
  done
  heading "The command, under Lua 5.5"
  for name in cache_contention churn cross_stream out_of_memory poison_lifecycle pruning threads; do
    prints $name ^PASSED with_lua 5.5 "$LUA_5_5/bin/lua" build/demo/bin/gpumem run $name
  done
  real_hosts
  end_tally
}
