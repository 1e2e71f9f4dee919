# shellcheck shell=bash
# Proves that the last commit needs nothing but a minimal Debian.

# Prints the address and the release from which this machine's apt gets Debian itself.
debian_source() {
  # shellcheck disable=SC2016 # These are apt's own fields.
  apt-get indextargets --format '$(REPO_URI) $(CODENAME)' 'Label: Debian' |
    awk '$2 !~ /-/ && !found { print; found = 1 }'
}

# in_namespaces COMMAND...: whatever it mounts or leaves running ends with it.
in_namespaces() {
  as_root unshare --mount --pid --fork --kill-child "$@"
}

run_bare() {
  local root=$PWD/build/bare mirror release
  need_packages debootstrap git
  as_root apt-get update -qq
  read -r mirror release < <(debian_source) || die "this machine's apt has no Debian mirror"
  release=${1:-$release}
  as_root rm -rf --one-file-system "$root"
  mkdir -p build
  heading "Bootstrapping $release in build/bare"
  in_namespaces debootstrap --variant=minbase "$release" "$root" "$mirror" >build/bare.log 2>&1 ||
    die "debootstrap failed: see build/bare.log"
  git archive --prefix=gpumem/ HEAD | as_root tar -x -C "$root/root"
  heading "./run demo and ./run test, in that root"
  in_namespaces --root="$root" --wd=/root/gpumem --mount-proc \
    env -i HOME=/root PATH=/usr/sbin:/usr/bin:/sbin:/bin ${http_proxy:+"http_proxy=$http_proxy"} \
    sh -c 'mount -t devpts devpts /dev/pts && ./run demo && ./run test'
}
