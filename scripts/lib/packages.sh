# shellcheck shell=bash disable=SC2034  # The lists are read by the scripts that source this file.
# The packages that each job needs, from Debian 12 unless a comment says otherwise.

library_packages=(g++ meson ninja-build pkg-config libsqlite3-dev libfmt-dev nlohmann-json3-dev
  libutfcpp-dev)
feature_packages=(libpq-dev libmariadb-dev libzookeeper-mt-dev cppzmq-dev prometheus-cpp-dev
  libc-ares-dev libcli11-dev)
server_packages=(postgresql-15 mariadb-server-core mariadb-client-core pgbouncer libzookeeper-java
  libslf4j-java openjdk-17-jdk-headless openssl nftables iproute2 procps dnsmasq-base haproxy
  pgpool2)
cluster_packages=(galera-4 patroni python3-kazoo tini)
test_packages=(doctest-dev libboost1.81-dev mold prometheus spin sqlite3)
lint_packages=(git doctest-dev libboost1.81-dev libbenchmark-dev libsoci-dev libpoco-dev
  libc++-19-dev clang-format-19 clang-tidy-19 shellcheck)
packaging_packages=(git cmake binutils dpkg-dev)
packaging_test_packages=(ccache make postgresql-15)
fuzz_packages=(clang-19 libclang-rt-19-dev llvm-19 doctest-dev)
bench_packages=(libbenchmark-dev libhikaricp-java libpostgresql-jdbc-java libxerial-sqlite-jdbc-java
  libsoci-dev libpoco-dev libboost1.81-dev)

# The conda-forge packages of `scripts/test --newest-libraries`. Its compiler does not search
# /usr/include, so the header-only libraries come from there too.
newest_packages=(gxx fmt libpq libsqlite mariadb-connector-c c-ares nlohmann_json utfcpp doctest
  libboost-devel libopentelemetry-cpp libopentelemetry-cpp-headers libpqxx)

# Installs those of the named Debian packages that are missing.
install_packages() {
  local package missing=() as_root=()
  for package in "$@"; do
    if [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) != installed* ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0

  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "Packages are missing and there is no sudo. As root, run:" >&2
      echo "  apt-get install ${missing[*]}" >&2
      return 1
    fi
    as_root=(sudo)
  fi
  echo "Installing Debian packages: ${missing[*]}" >&2
  "${as_root[@]}" bash scripts/lib/apt-install.sh "${missing[@]}" >&2
}
