#!/usr/bin/env bash
# Galera's state transfer between two servers on one machine. The joiner gives its data folder as
# its address, and the donor copies its own files there.
set -euo pipefail

incremental=false
while (($# > 0)); do
  case $1 in
    --role) role=$2 ;;
    --address) target=/${2#*/} ;;
    --datadir) data=${2%/} ;;
    --gtid) state=$2 ;;
    --bypass) incremental=true ;;
    --mysqld-args) break ;;
  esac
  shift
done

# Gives up if the server that started this script has gone.
await() {
  until "$@"; do
    kill -0 "$PPID"
    sleep 0.05
  done
}

if [[ $role == joiner ]]; then
  rm -f "$data.state"
  echo "ready 127.0.0.1:1$data"
  await test -s "$data.state"
  cat "$data.state"
  exit
fi

if ! $incremental; then
  # The server stops writing, and then leaves its position in this file.
  flushed=$data/tables_flushed
  rm -f "$flushed"
  echo "flush tables"
  await grep -qs : "$flushed"
  state=$(<"$flushed")
  rm "$flushed"
  own=(! -name 'galera.cache' ! -name 'g*state.dat' ! -name 'sst_in_progress')
  find "$target" -mindepth 1 -maxdepth 1 "${own[@]}" -exec rm -r {} +
  find "$data" -mindepth 1 -maxdepth 1 "${own[@]}" ! -name 'binlog*' -exec cp -r -t "$target" {} +
fi
echo continue
echo "$state" >"$target.state"
echo "done $state"
