# shellcheck shell=bash
# Configuring and building, for the scripts.

readonly features=(sqlite postgresql mariadb zookeeper dns zeromq prometheus)

# Prints the options that set every optional feature to $1.
feature_options() { printf -- "-D%s=$1 " "${features[@]}"; }

# Usage: build_in DIR OPTION... [-- TARGET...]
# Several scripts share a folder, so each call resets the options that another script may have set.
# A second build of the same folder waits for the first.
build_in() {
  local dir=$1 options
  read -ra options <<<"$(feature_options enabled)"
  options+=(-Dunity=on -Dwerror=false -Dcommand=enabled -Dexamples=disabled -Dtests=disabled
    -Dreleased_tests=false -Dbenchmarks=disabled)
  shift
  while (($# > 0)) && [[ $1 != -- ]]; do
    options+=("$1")
    shift
  done
  if (($# > 0)); then shift; fi

  mkdir -p "$dir"
  (
    flock 9
    if [[ -f $dir/build.ninja ]]; then options+=(--reconfigure); fi
    if ! meson setup "$dir" "${options[@]}" >"$dir/setup.log" 2>&1; then
      cat "$dir/setup.log"
      exit 1
    fi
    ninja -C "$dir" -j "${JOBS:-$(nproc)}" "$@"
  ) 9>"$dir/script.lock" >&2
}
