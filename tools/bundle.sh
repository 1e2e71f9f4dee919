# shellcheck shell=bash
# Makes the folder that checks gpumem on a GPU machine, and tries it on the stand-in driver.
#
# NVIDIA's driver needs the machine's own libc, so the bundle cannot bring one. It is built against
# the oldest glibc that driver 525 runs on instead.

BUNDLE=build/gpumem-bundle
BUNDLE_GLIBC=2.17
BUNDLE_MOST_BYTES=30000000
BUNDLE_TOOLS=$PWD/.tools/bundle
BUNDLE_CONDA_PACKAGES=(lua=5.4.8 lua-luafilesystem=1.8.0 jansson=2.14.1 xxhash=0.8.3)
BUNDLE_DEBIAN_PACKAGES=(lua-{argparse,busted,cliargs,dkjson,luassert,mediator,penlight,say,system,term})

need_bundle_tools() {
  [[ $(uname -m) == x86_64 ]] || die "the bundle is for x86-64, and is built on it"
  has_command dpkg || die "the bundle takes busted from the packages of Debian or Ubuntu"
  need_test_packages
  need_conda bundle gcc_impl_linux-64=12.4 sysroot_linux-64=$BUNDLE_GLIBC patchelf \
    "${BUNDLE_CONDA_PACKAGES[@]}"
  # Licences are not installed, and conda's cache may be emptied later.
  local name unpacked
  for name in "${BUNDLE_CONDA_PACKAGES[@]%=*}"; do
    [[ -d $BUNDLE_TOOLS/licenses/$name ]] && continue
    unpacked=$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' \
      "$BUNDLE_TOOLS/conda-meta/$name"-[0-9]*.json)
    mkdir -p "$BUNDLE_TOOLS/licenses"
    cp -rL "$unpacked/info/licenses" "$BUNDLE_TOOLS/licenses/$name" ||
      die "the licence of $name is gone: remove .tools/bundle and try again"
  done
}

build_portable() {
  # Before glibc 2.34, a program that gets libpthread only by dlopen is not safe for threads.
  BUILD_TARGET="gpumem lua_host spec_hooks host_calls alloc_test dlpack_test fake_libcuda \
    allocator_side bench_support $*" \
    build portable -DGPUMEM_DEVELOPER=ON -DGPUMEM_ASSERTIONS=OFF -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_C_COMPILER="$BUNDLE_TOOLS/bin/x86_64-conda-linux-gnu-gcc" \
    -DCMAKE_C_FLAGS="-D_GNU_SOURCE -include '$PWD/tools/bundle/old_glibc.h'" \
    -DCMAKE_EXE_LINKER_FLAGS="-Wl,--push-state,--no-as-needed,-lpthread,--pop-state \
      -Wl,-rpath-link,'$BUNDLE_TOOLS/lib'" \
    -DCMAKE_PREFIX_PATH="$BUNDLE_TOOLS" -DLUA_INCLUDE_DIR="$BUNDLE_TOOLS/include" \
    -DLUA_LIBRARY="$BUNDLE_TOOLS/lib/liblua.so" -DCMAKE_DISABLE_FIND_PACKAGE_SQLite3=ON
}

# add_binary FILE PLACE: it finds the bundle's lib/ from there, ahead of LD_LIBRARY_PATH.
add_binary() {
  install -D "$1" "$BUNDLE/$2"
  "$BUNDLE_TOOLS/bin/patchelf" --force-rpath --set-rpath \
    "\$ORIGIN/$(realpath -m --relative-to="$(dirname "$BUNDLE/$2")" $BUNDLE/lib)" "$BUNDLE/$2"
}

add_binaries() {
  local file
  # The standard interpreter needs readline. This host runs a script with the same library.
  add_binary build/portable/spec/c/lua_host bin/lua5.4
  for file in lib/libgpumem_alloc.so.1 lib/lua/5.4/gpumem{,_spec_hooks}.so \
    spec/host/{host_calls.so,alloc_test,dlpack_test} spec/c/fake/libcuda.so.1 \
    bench/{allocator_side,bench_support.so}; do
    add_binary "build/portable/$file" "$file"
  done
  # For dlpack_test, which links the module and does not also load it. A copy may turn this link
  # into a file.
  ln -s lua/5.4/gpumem.so $BUNDLE/lib/libgpumem.so.1
  for file in lib/{liblua.so.5.4,libjansson.so.4,lua/5.4/lfs.so}; do
    add_binary "$BUNDLE_TOOLS/$file" "$file"
  done
}

add_debian_package() {
  local files path
  files=$(dpkg -L "$1" | grep -E '/lua/5\.4/[^/]+$') ||
    die "the bundle needs the Debian package $1, for Lua 5.4"
  while read -r path; do
    case $path in
    /usr/share/*) cp -rL "$path" $BUNDLE/share/lua/5.4 ;;
    *) cp -rL "$path" $BUNDLE/lib/lua/5.4 ;;
    esac
  done <<<"$files"
  install -Dm644 "/usr/share/doc/$1/copyright" "$BUNDLE/licenses/$1/copyright"
}

# Of the specs for every device, those that use it, themselves or through a helper.
specs_for_hardware() {
  portable_specs | xargs grep -lE \
    'support\.device|getenv\(?.GPUMEM_DEVICE|GPUMEM_DEVICE:-|command\.DEVICE|layers\.fixture|recent_device'
}

add_sources() {
  local package
  mkdir -p $BUNDLE/{bin,lib/lua/5.4,share/lua/5.4}
  cp -r lua/gpumem $BUNDLE/share/lua/5.4
  cp bin/gpumem $BUNDLE/bin
  cp -r CHANGELOG.md LICENSE README.md .busted docs examples "$BUNDLE_TOOLS/licenses" $BUNDLE
  install -D tools/bundle/check $BUNDLE/check
  {
    specs_for_hardware
    find tools/bundle spec bench -name '*.lua' ! -name '*_spec.lua'
    find spec/fixtures -type f
    find bench -name '*.py'
  } | sort -u | xargs cp --parents -t $BUNDLE
  for package in "${BUNDLE_DEBIAN_PACKAGES[@]}"; do
    add_debian_package "$package"
  done
  git describe --always --dirty >$BUNDLE/REVISION 2>/dev/null || echo unknown >$BUNDLE/REVISION
}

# Prints what the file asks of a machine beyond the old glibc and any libstdc++.
foreign_needs() {
  local readelf=$BUNDLE_TOOLS/bin/x86_64-conda-linux-gnu-readelf need
  "$readelf" -dW "$1" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' |
    grep -Evx 'lib(c|m|dl|rt|pthread|stdc\+\+)\.so\.[0-9]|ld-linux-x86-64\.so\.2' |
    while read -r need; do [[ -f $BUNDLE/lib/$need ]] || echo "$need"; done
  "$readelf" -VW "$1" | grep -o 'Name: GLIBC_[^ ]*' | cut -d_ -f2- | cat - <(echo $BUNDLE_GLIBC) |
    sort -uV | sed "1,/^$BUNDLE_GLIBC\$/d; s/^/glibc /"
  "$readelf" -VW "$1" | grep -Eo 'Name: (GLIBCXX_|CXXABI_1\.3\.)[^ ]*' | cut -d' ' -f2
  "$readelf" -dW "$1" | grep -E '\(R(UN)?PATH\)' | tr '[]:' '\n' | grep '^/'
}

verify_bundle() {
  local file needs bytes
  while read -r file; do
    needs=$(foreign_needs "$file") || true
    [[ ! $needs ]] || die "$file would not run on every machine. It needs: ${needs//$'\n'/, }"
  done < <(LC_ALL=C grep -rlaP '^\x7fELF' $BUNDLE/{bin,lib,bench,spec/c,spec/host})
  bytes=$(du -sb $BUNDLE | cut -f1)
  ((bytes < BUNDLE_MOST_BYTES)) || die "the bundle has grown to $bytes bytes"
  echo "$BUNDLE: $(numfmt --to=si "$bytes")B, for glibc $BUNDLE_GLIBC or later"
}

# make_bundle [OTHER_TARGET...]
make_bundle() {
  need_bundle_tools
  build_portable "$@"
  rm -rf $BUNDLE
  add_sources
  add_binaries
  verify_bundle
}

run_bundle() {
  (($# == 0)) || die "bundle takes no arguments"
  make_bundle
  echo "Copy it to a machine with a GPU, and there run: ${BUNDLE##*/}/check"
}

# Everything that the bundle may ask of a machine: a shell and these of coreutils.
BUNDLE_COMMANDS=(sh cat chmod env ln ls mkdir mkfifo mktemp mv nproc readlink realpath rm sleep
  stat timeout uname)

# check_copy FOLDER STATUS [ARGUMENT...]: runs the copy of the bundle there, as on a bare machine
# with two GPUs.
check_copy() {
  local status=0
  rm -f "$1/result.txt"
  (cd "$1" && env -i PATH="$1/bin" LD_LIBRARY_PATH="$OLDPWD/build/portable/lib/gpumem-exec" \
    GPUMEM_STANDIN_GPUS=2 GPUMEM_STANDIN_FINDINGS="$1/findings" \
    "$1/it's a copy/check" result.txt "${@:3}") || status=$?
  ((status == $2)) || cat "$1/result.txt"
  tally 0 $((status == $2)) $((status != $2)) 0
}

# result_has FOLDER PATTERN...
result_has() {
  local pattern
  for pattern in "${@:2}"; do
    if grep -Eq "$pattern" "$1/result.txt"; then
      tally 0 1 0 0
    else
      echo "run: the result has no line like: $pattern" >&2
      tally 0 0 1 0
    fi
  done
}

plant_bad_specs() {
  local folder="$1/it's a copy/spec/planted"
  mkdir "$folder"
  echo 'it("loops", function() while true do end end)' >"$folder/a_spec.lua"
  echo "it('dies', function() os.execute 'kill -SEGV \$PPID' end)" >"$folder/b_spec.lua"
  echo 'it("is wrong", function() assert.equal(1, 2) end)' >"$folder/c_spec.lua"
  echo 'it("is right", function() assert.equal(1, 1) end)' >"$folder/d_spec.lua"
}

run_check_bundle() {
  start_tally
  make_bundle standin
  local trial=$PWD/build/bundle-trial name
  rm -rf "$trial"
  mkdir -p "$trial/bin"
  cp -r $BUNDLE "$trial/it's a copy"
  for name in "${BUNDLE_COMMANDS[@]}"; do
    ln -s "$(type -P "$name")" "$trial/bin"
  done
  heading "The bundle, on the stand-in driver"
  check_copy "$trial" 0
  result_has "$trial" '^PASSED on the stand-in driver\. This is no hardware result' \
    '^Card +gpumem stand-in' '^Driver .*CUDA [0-9]' '^passed +doctor' '^passed +spec/exec/plan' \
    '^passed +scenario poison_lifecycle' '^passed +bench gpu-silu' \
    '^passed +bench gpu-decode.*skipped torch' \
    '^passed +'{alloc_test,dlpack_test,spec/cli/prune,spec/gpt2} \
    '^passed +spec/'{device/gpus,device/transfer,exec/arrays,exec/sharing,npy}'_spec.* 0 skipped' \
    '^passed +spec/'{kernel/matrix,ops/operations,resource/{conformance,paging}}'_spec.* 0 skipped' \
    'no working C compiler|NVRTC is not'
  sed '1,/^==== .*--show$/d' "$trial/result.txt" >"$trial/gpu.json"
  lua5.4 bench/run.lua --build $BUNDLE --show "$trial/gpu.json" | grep 'none of this is a GPU' ||
    tally 0 0 1 0
  cp "$trial/result.txt" build/bundle-result.txt
  diff -r $BUNDLE "$trial/it's a copy" || tally 0 0 1 0
  tally_findings "$trial/findings"

  heading "The bundle, with three specs planted that must fail and lose no other"
  plant_bad_specs "$trial"
  check_copy "$trial" 1 --only planted --seconds 30
  result_has "$trial" '^FAILED' '^TIMED OUT +spec/planted/a.* in: loops' \
    '^CRASHED +spec/planted/b.*signal 11' '^FAILED +spec/planted/c' '^passed +spec/planted/d'
  end_tally
}
