# shellcheck shell=bash
# The linters. Compiler warnings are errors in every developer build.

c_files() {
  find include src spec bench examples tools -regextype posix-extended -regex ".*\.($1)" -print0 | sort -z
}

ruff() {
  "$PYTHON" -m ruff "$@" --quiet --no-cache --config spec/peers/pyproject.toml spec examples bench
}

run_format() {
  need_packages clang-format
  need_python
  c_files 'c|h|cpp|cu|cuh' | xargs -0 clang-format -i
  ruff format
}

check_lua_types() {
  local server=lua-language-server
  has_command $server || server=.tools/lua-language-server/bin/lua-language-server
  heading lua-language-server
  "$server" --check=. --checklevel=Warning --configpath="$PWD/.luarc.json" \
    --logpath="$PWD/build/lua-language-server" --metapath="$PWD/build/lua-language-server/meta" |
    tr '\r' '\n' | grep -Ev '^( *|[>=]+ [0-9/]+.*|Initializing.*)$'
}

need_linters() {
  need_build_packages libsqlite3-dev clang-format clang-tidy lua-check shellcheck eslint
  need_other_luas
  need_cuda_toolkit
  need_python
  has_command lua-language-server || need_conda lua-language-server lua-language-server=3.17
}

run_lint() {
  need_linters
  build_for_developers
  local failed=()
  heading clang-format
  c_files 'c|h|cpp|cu|cuh' | xargs -0 clang-format --dry-run -Werror || failed+=(clang-format)
  heading clang-tidy
  # One file a process: version 14 carries the state of its va_list check from file to file.
  c_files c | grep -zv '/compat_[a-z]*\.c$' | xargs -0 -n 1 -P "$(nproc)" clang-tidy --quiet -p build/dev \
    --extra-arg=-Wno-ignored-optimization-argument --extra-arg=-Wno-unknown-warning-option 2>&1 |
    sed -E '/^[0-9]+ warnings? generated/d' || failed+=(clang-tidy)
  clang-tidy --quiet src/binding/core/compat_*.c -- -std=c11 -D_GNU_SOURCE -Isrc \
    -isystem /usr/include/luajit-2.1 -isystem /usr/include/lua5.1 || failed+=(clang-tidy)
  heading luacheck
  luacheck --quiet . || failed+=(luacheck)
  heading shellcheck
  shellcheck --external-sources run .ci/run tools/*.sh tools/bundle/check || failed+=(shellcheck)
  heading eslint
  # A Node.js that is not Debian's does not look among Debian's modules.
  NODE_PATH=/usr/share/nodejs eslint --format unix lua || failed+=(eslint)
  heading ruff
  ruff check || failed+=(ruff)
  ruff format --diff || failed+=("ruff format")
  check_lua_types || failed+=(lua-language-server)
  ((${#failed[@]} == 0)) || die "lint failed: ${failed[*]}"
}
