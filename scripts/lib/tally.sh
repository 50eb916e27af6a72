# shellcheck shell=bash
# Runs checks, each into a log of its own, and adds up their results.

# Prints "PASSED FAILED", given a command's log and exit code. A command that prints no counts is one
# test. A command that fails without reporting a failed test, as in a crash, counts as one failure.
count_results() {
  local log=$1 status=$2 passed failed
  read -r passed failed < <(sed -nE \
    -e 's/^\[doctest\] test cases:.*\| +([0-9]+) passed \| +([0-9]+) failed.*/\1 \2/p' \
    -e 's/^([0-9]+) passed, ([0-9]+) failed$/\1 \2/p' "$log" | tail -n 1) || true
  if ((status != 0 && ${failed:-0} == 0)); then failed=1; fi
  echo "${passed:-$((status == 0))} ${failed:-0}"
}

# Usage: run_check LOG_DIR NAME COMMAND...
# Prints one line, after the log if the command failed.
run_check() {
  local log=$1/$2.log name=$2 started=$SECONDS status=0 passed failed
  shift 2
  "$@" >"$log" 2>&1 </dev/null || status=$?
  count_results "$log" "$status" >"$log.count"
  read -r passed failed <"$log.count"
  if ((failed == 0)); then
    printf 'ok    %-24s %4d s  tests: %d\n' "$name" $((SECONDS - started)) "$passed"
  else
    printf '%s\nFAIL  %-24s %4d s  exit code %d, log: %s\n' "$(tail -n 300 "$log" | sed 's/^/  | /')" \
      "$name" $((SECONDS - started)) "$status" "$log"
  fi
}

# Repeats the lines that name each failure, since a long output is often read only from its end.
print_failures() {
  local count failed
  for count in "$1"/*.count; do
    read -r _ failed <"$count"
    ((failed > 0)) || continue
    echo "Failures in ${count%.count}:"
    grep -aE -m 24 'TEST CASE: |ERROR: |  values: |  logged: |SUMMARY: |FAIL  | error: ' \
      "${count%.count}" | sed -E 's/^( *\| )*/  /' | cut -c 1-300 || true
  done
}

# Prints the sum over LOG_DIR as "N passed, N failed". Fails if any failed or none ran.
print_total() {
  print_failures "$1"
  cat "$1"/*.count | awk '{ passed += $1; failed += $2 }
    END { printf "%d passed, %d failed\n", passed, failed; exit failed > 0 || passed == 0 }'
}
