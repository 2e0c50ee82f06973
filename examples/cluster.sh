#!/usr/bin/env bash
# Runs three voters and an edge on this machine until Ctrl-C. Their data stays in ./shunt-cluster.
set -euo pipefail

root=$(dirname "$0")/..
if [ -z "${SHUNT:-}" ]; then
    cargo build --release --manifest-path "$root/Cargo.toml"
    SHUNT=$root/target/release/shunt
fi
export SHUNT_ADMIN_KEY=${SHUNT_ADMIN_KEY:-laptop-admin-key} SHUNT_CLUSTER_KEY=${SHUNT_CLUSTER_KEY:-laptop-cluster-key}

nodes=()
trap 'kill "${nodes[@]}" 2>/dev/null || true; wait' EXIT

# start NAME PORT FLAGS...: redirects are on PORT, and the control port is the next.
start() {
    "$SHUNT" serve --node "$1" --data "shunt-cluster/$1" --listen "127.0.0.1:$2" --control "127.0.0.1:$(($2 + 1))" \
        --workers 1 "${@:3}" 2>>"shunt-cluster/$1.log" &
    nodes+=($!)
    echo "$1 is process $!, and logs to shunt-cluster/$1.log"
}

mkdir -p shunt-cluster
peers=(--peer "a=http://127.0.0.1:8181" --peer "b=http://127.0.0.1:8281" --peer "c=http://127.0.0.1:8381")
start a 8180 "${peers[@]}"
start b 8280 "${peers[@]}"
start c 8380 "${peers[@]}"
start edge 8480 --follow http://127.0.0.1:8181
echo "In another terminal: SHUNT_KEY=$SHUNT_ADMIN_KEY $SHUNT cluster status --url http://127.0.0.1:8481"
wait
