# shellcheck shell=bash
# Finds what a command needs, and installs what is missing.

heading() {
  printf '\n== %s\n' "$*"
}

die() {
  printf 'run: %s\n' "$*" >&2
  exit 1
}

has_command() {
  command -v "$1" >/dev/null
}

has_header() {
  local header
  for header; do
    echo "#include <$header>" | cc -E - >/dev/null 2>&1 && return
  done
  return 1
}

has_library() {
  [[ $(PATH=$PATH:/sbin:/usr/sbin ldconfig -p) == *"$1 "* ]]
}

has_lua_module() {
  lua5.4 -e "require '$1'" 2>/dev/null
}

has_clang_runtime() {
  echo 'int main(void) {}' | clang -fsanitize=address -x c - -o /dev/null 2>/dev/null
}

# Whether the machine has what the Debian package would give it, from wherever.
is_present() {
  case $1 in
  build-essential) has_command make && has_header stdio.h ;;
  liblua5.4-dev) has_header lua5.4/lua.h lua-5.4/lua.h lua54/lua.h lua.h ;;
  liblua5.3-dev) has_header lua5.3/lua.h ;;
  libluajit2-5.1-dev) has_header luajit-2.1/luajit.h ;;
  lua-compat53-dev) [[ -f /usr/include/lua5.1/compat-5.3.h ]] ;;
  luajit2) has_command luajit ;;
  neovim) has_command nvim ;;
  procps) has_command pkill ;;
  libnginx-mod-http-lua) [[ -f /usr/lib/nginx/modules/ngx_http_lua_module.so ]] ;;
  libjansson-dev) has_header jansson.h ;;
  libxxhash-dev) has_header xxhash.h ;;
  libsqlite3-dev) has_header sqlite3.h ;;
  fonts-dejavu-core) [[ $(find /usr/share/fonts -name '*.[ot]tf' -print -quit 2>/dev/null) ]] ;;
  lua-argparse) has_lua_module argparse ;;
  lua-busted) has_lua_module busted.core ;;
  lua-dkjson) has_lua_module dkjson ;;
  lua-yaml) has_lua_module lyaml ;;
  debootstrap | haproxy | nginx) PATH=$PATH:/usr/sbin has_command "$1" ;;
  locales) [[ -f /usr/share/i18n/locales/de_DE ]] ;;
  xz-utils) has_command xz ;;
  lua-check) has_command luacheck ;;
  libarchive13) has_library libarchive.so.13 ;;
  libdw1) has_library libdw.so.1 ;;
  libopenblas0-pthread) has_library libopenblas.so.0 ;;
  libclang-rt-dev) has_clang_runtime ;;
  python3-venv) python3 -c 'import ensurepip, venv' 2>/dev/null ;;
  *) has_command "$1" ;;
  esac
}

missing_of() {
  local package
  for package; do
    is_present "$package" || printf '%s ' "$package"
  done
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

need_packages() {
  local missing
  read -ra missing <<<"$(missing_of "$@")"
  ((${#missing[@]} > 0)) || return 0
  has_command apt-get ||
    die "please install your system's equivalents of these Debian packages: ${missing[*]}"
  ((EUID == 0)) || has_command sudo || die "as root, please run: apt-get install ${missing[*]}"
  heading "Installing with apt-get: ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
  read -ra missing <<<"$(missing_of "$@")"
  ((${#missing[@]} == 0)) ||
    die "still unusable after installing: ${missing[*]}. An older release may package Lua" \
      "modules only for Lua 5.3; get them with: luarocks --lua-version=5.4 install busted"
}

BUILD_PACKAGES=(build-essential cmake lua5.4 liblua5.4-dev libjansson-dev libxxhash-dev lua-argparse
  lua-yaml libarchive13 libdw1)

need_build_packages() {
  need_packages "${BUILD_PACKAGES[@]}" "$@"
}

# need_conda NAME PACKAGE...: conda-forge packages in .tools/NAME, for what Debian lacks.
need_conda() {
  local prefix=$PWD/.tools/$1 tool
  shift
  [[ $(cat "$prefix/.packages" 2>/dev/null) == "$*" ]] && return
  tool=$(command -v micromamba mamba conda | head -n 1) || true
  [[ $tool ]] || die "this needs $* from conda-forge: please install micromamba or conda"
  heading "Installing from conda-forge: $*"
  rm -rf "$prefix"
  "$tool" create -q -y -p "$prefix" --override-channels -c conda-forge "$@" >/dev/null ||
    die "could not install $* from conda-forge"
  echo "$*" >"$prefix/.packages"
}

# shellcheck disable=SC2034 # The other parts use it.
PYTHON=$PWD/.tools/python/bin/python

# need_environment FOLDER PINS: a virtual environment that is remade when the pins change.
need_environment() {
  local prefix=$1 pins=$2
  [[ -x $prefix/bin/python ]] && cmp -s "$pins" "$prefix/requirements.txt" && return
  need_packages python3 python3-venv
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    die "this needs Python 3.11 or later as python3"
  heading "Installing from PyPI: $pins"
  python3 -m venv --clear "$prefix"
  "$prefix/bin/python" -m pip install --quiet --disable-pip-version-check --only-binary :all: \
    -r "$pins" || die "could not install $pins from PyPI"
  cp "$pins" "$prefix/requirements.txt"
}

need_python() {
  need_environment .tools/python spec/peers/requirements.txt
}

first_file() {
  local path
  for path; do
    [[ -f $path ]] && echo "$path" && return
  done
  return 1
}

nvrtc_in() {
  first_file "$1"/lib{64,}/libnvrtc.so
}

# Prints the folder of a CUDA toolkit that has the headers, the stub driver and NVRTC, if any does.
find_cuda_root() {
  local root
  for root in "${CUDA_HOME:-}" /usr/local/cuda "$PWD"/.tools/cuda/targets/*; do
    if [[ $(first_file "$root"/lib{64,}/stubs/libcuda.so) && $(nvrtc_in "$root") &&
    -f $root/include/nvrtc.h && -f $root/include/cuda_fp16.h ]] &&
      grep -Eqs '^#define CUDA_VERSION 1[3-9]' "$root/include/cuda.h"; then
      echo "$root"
      return
    fi
  done
}

need_cuda_toolkit() {
  [[ $(find_cuda_root) ]] ||
    need_conda cuda cuda-{cudart,driver,crt}-dev_linux-64=13.0 cuda-nvrtc-dev=13.0
}

# gpumem finds an installed toolkit's NVRTC by itself, but not the one in .tools.
use_cuda_toolkit() {
  local root
  root=$(find_cuda_root)
  if [[ $root == "$PWD"/.tools/* && ! ${GPUMEM_NVRTC:-} ]]; then
    GPUMEM_NVRTC=$(nvrtc_in "$root")
    export GPUMEM_NVRTC
  fi
}
