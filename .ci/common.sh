# shellcheck shell=bash
# Sourced by each check. It moves to the checkout's root, and gives a scratch directory that goes when the check ends.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

as_root=()
[ "$(id -u)" = 0 ] || as_root=(sudo)
scratch=$(mktemp -d)

# A check that has more to undo than its jobs and its files defines this again.
undo() { :; }

clean_up() {
    local running
    mapfile -t running < <(jobs -p)
    kill "${running[@]}" 2>/dev/null || true
    wait
    undo
    "${as_root[@]}" rm -rf --one-file-system "$scratch"
}
trap clean_up EXIT

check() {
    printf -- '-- %s\n' "$1"
}

fail() {
    echo "$0: $1" >&2
    exit 1
}

# expect PATTERN COMMAND...: the command succeeds, and a line of its output matches.
expect() {
    local output
    output=$("${@:2}" 2>&1) || fail "'${*:2}' failed: $output"
    grep -qE -- "$1" <<<"$output" || fail "'${*:2}' did not print '$1', but: $output"
}

# refused PATTERN COMMAND...: the command fails, and a line of its output matches.
refused() {
    local output
    ! output=$("${@:2}" 2>&1) || fail "'${*:2}' did not fail: $output"
    grep -qE -- "$1" <<<"$output" || fail "'${*:2}' did not print '$1', but: $output"
}

# Like `expect`, but it tries again for a minute.
eventually() {
    local deadline=$((SECONDS + 60))
    until (expect "$@") 2>/dev/null; do
        ((SECONDS < deadline)) || { expect "$@" && break; }
        sleep 0.2
    done
}

# Prints the status and the Location of an answer.
visit() {
    curl --silent --show-error --max-time 10 --output /dev/null --write-out '%{http_code} %header{location}\n' "$@"
}

# ready_field NAME FILE: waits for the ready line in a server's output, and prints one of its fields.
ready_field() {
    eventually '^ready ' cat "$2"
    grep '^ready ' "$2" | grep -oP " $1=\K[^ ,]+"
}

# make_certificate FILE: a key, and a certificate for localhost that it has signed itself.
make_certificate() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost \
        -addext subjectAltName=DNS:localhost -keyout - 2>/dev/null >"$1"
}
