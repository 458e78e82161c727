# shellcheck shell=bash
# For the tests of the packages. It moves to a temporary folder, `work`, whose file `log` is shown
# after a failure. It needs only what a bare Debian has.
set -o errtrace
work=$(mktemp -d)
server=
trap '[[ -z $server ]] || kill "$server"; rm -rf "$work"' EXIT
trap 'echo "FAILED: $BASH_COMMAND" >&2; cat "$work/log" >&2' ERR
cd "$work" || exit
: >log

# logged KEY: the first value of that key in the server's log.
logged() { grep -Pom1 "\"$1\": ?\"\\K[^\"]+" "$work/log"; }

# start PROGRAM ARGUMENT...: starts a server, and points clients at it.
start() {
  : >"$work/log"
  "$1" serve --listen 127.0.0.1:0 --metrics-listen 127.0.0.1:0 --data-dir "$work/data" "${@:2}" \
    2>>"$work/log" &
  server=$!
  SECONDS=0
  until grep -q '"listening"' "$work/log"; do
    kill -0 "$server"
    test "$SECONDS" -lt 300
    sleep 0.05
  done
  THREADMILL_ADDRESS=$(logged address)
  export THREADMILL_ADDRESS
}

stop() {
  kill "$server"
  wait "$server"
  server=
}
