# shellcheck shell=bash
# The servers, libraries and tools that Debian 12 lacks, from conda-forge.

# Usage: has_conda_packages PREFIX PACKAGE...
has_conda_packages() {
  local package
  for package in "${@:2}"; do
    compgen -G "$1/conda-meta/${package%%=*}-[0-9]*.json" >/dev/null || return
  done
}

# Usage: install_from_conda VARIABLE PROGRAM PACKAGE...
# Exports VARIABLE as a prefix that holds bin/PROGRAM. A prefix already named there is kept.
install_from_conda() {
  local variable=$1 program=$2
  shift 2
  # Outside the checkout and the home folder: under root the servers run as another user.
  local home=/var/tmp/hads-servers-$EUID
  local prefix=${!variable:-$home/${program//+/x}}
  export "$variable=$prefix"
  if [[ $prefix != "$home"/* ]]; then
    [[ -x $prefix/bin/$program ]] && return 0
    echo "$variable is set to $prefix, which has no bin/$program." >&2
    return 1
  fi

  (umask 022 && mkdir -p "$home")
  if [[ ! -O $home ]]; then
    echo "$home belongs to another user. Remove it, or set $variable." >&2
    return 1
  fi
  # The lock keeps a second run from using a prefix that is half installed.
  (
    flock 9
    has_conda_packages "$prefix" "$@" && exit
    if ! command -v micromamba >/dev/null; then
      echo "micromamba must be on PATH, to install these from conda-forge: $*"
      echo "Install it. Otherwise leave out --all-servers and --newest-libraries, or give"
      echo "scripts/lint the paths, and test/packaging/check the names, to check."
      exit 1
    fi
    echo "Installing from conda-forge into $prefix: $*"
    umask 022
    action=create
    if [[ -d $prefix/conda-meta ]]; then action=install; fi
    micromamba "$action" -qy -p "$prefix" --override-channels -c conda-forge "$@"
  ) 9>"$home/$variable.lock" >&2
}

install_all_servers() {
  install_from_conda HADS_TEST_MYSQL mysqld mysql-server=8.4
  install_from_conda HADS_TEST_NEWEST_POSTGRES postgres postgresql
}

install_newest_libraries() {
  # shellcheck disable=SC2154  # packages.sh has the list.
  install_from_conda HADS_TEST_NEWEST_LIBRARIES g++ "${newest_packages[@]}"
}

install_conan() { install_from_conda HADS_TEST_CONAN conan conan=2; }

install_python_linters() { install_from_conda HADS_TEST_PYTHON_LINTERS ruff ruff mypy; }
