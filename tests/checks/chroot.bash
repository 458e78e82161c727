# shellcheck shell=bash
# For the checks that run in a bare Debian. It is made in the folder `base`, and removed at exit.
if [[ $EUID != 0 ]]; then
  echo "${0##*/}: debootstrap and chroot need root; run this with sudo" >&2
  exit 1
fi
if ! hash debootstrap; then
  echo "${0##*/}: apt-get install debootstrap" >&2
  exit 1
fi
# Not in /tmp, which may be in memory or forbid devices.
base=$(mktemp -d --tmpdir=/var/tmp)
trap 'rm -rf --one-file-system "$base"' EXIT
trap 'echo "FAILED: $BASH_COMMAND" >&2' ERR
chmod 755 "$base"

# The namespaces take their mounts and processes with them, however the command ends.
isolated() { unshare --mount --pid --fork --kill-child "$@"; }

# bootstrap [OPTION...] RELEASE: installs the smallest Debian, with an ordinary account `user`.
bootstrap() {
  isolated debootstrap --variant=minbase "$@" "$base"
  cp /etc/hosts "$base/etc/hosts"
  # Debian would start each server that is installed, such as PostgreSQL, on the host's network.
  printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$base/usr/sbin/policy-rc.d"
  chroot "$base" useradd --create-home user
}

# as root|user COMMAND...: runs the command there, with none of this shell's environment.
as() {
  local home=/home/$1
  [[ $1 != root ]] || home=/root
  # shellcheck disable=SC2016 # The inner shell expands its arguments.
  isolated bash -ec '
    mount --bind "$0" "$0"
    mount -t proc proc "$0/proc"
    mount --rbind /dev "$0/dev"
    mount --rbind /sys "$0/sys"
    chroot --userspec="$1:$1" "$0" "${@:2}"
    exit # So that bash stays as process 1, and reaps orphans.
  ' "$base" "$1" env --ignore-environment --chdir "$home" "HOME=$home" "USER=$1" LANG=C.UTF-8 \
    PATH=/usr/sbin:/usr/bin:/sbin:/bin "${@:2}" </dev/null
}
