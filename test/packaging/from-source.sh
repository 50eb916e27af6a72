# shellcheck shell=bash disable=SC2154  # test/packaging/check sets `work`.
# The checks in which the program's own build compiles hads: a wrap, FetchContent and Conan.

readonly repository=$work/hads.git jobs=${JOBS:-$(nproc)}
readonly postgres_bin=/usr/lib/postgresql/15/bin

# The source archive is committed to a repository of its own, so these checks see only its files.
make_repository() {
  scripts/package --source-only --output "$work/source" &&
    git init -q -b main "$repository" &&
    tar -xf "$work"/source/hads-*.tar.gz --strip-components 1 -C "$repository" &&
    git -C "$repository" add . &&
    git -C "$repository" -c user.name=test -c user.email=test@localhost commit -qm Snapshot
}

# The builds use g++ with the same flags, so each unit is compiled once and then comes from ccache.
# The ignored options repeat the compiler's defaults, or matter only to the preprocessor.
share_objects() {
  export CCACHE_DIR=$PWD/build-packaging/ccache CCACHE_MAXSIZE=500M CCACHE_NODIRECT=1 \
    CCACHE_PREFIX_CPP=$repository/test/packaging/without-paths \
    CCACHE_IGNOREOPTIONS='-O0 -m64 -isystem/*'
}

# PostgreSQL refuses to run as root.
as_server_user() (
  cd / || exit
  if ((EUID == 0)); then runuser -u nobody -- "$@"; else "$@"; fi
)

# The server listens only on a socket in its own folder.
start_postgres() {
  mkdir "$work/postgres" && chmod 711 "$work" || return
  if ((EUID == 0)); then chown nobody "$work/postgres" || return; fi
  as_server_user "$postgres_bin/initdb" --no-sync -A trust -U app -D "$work/postgres" &&
    as_server_user "$postgres_bin/pg_ctl" start -D "$work/postgres" -l "$work/postgres/log" \
      -o "-c listen_addresses= -p 5432 -k '$work/postgres'"
}

stop_postgres() {
  [[ -f $work/postgres/postmaster.pid ]] || return 0
  as_server_user "$postgres_bin/pg_ctl" stop -s -m immediate -D "$work/postgres"
}

# Usage: is_for_postgresql_only PROGRAM [LIBRARY]
is_for_postgresql_only() {
  local output needed
  output=$("$1" "postgresql://app@${work//\//%2F}%2Fpostgres:5432/postgres") &&
    needed=$(readelf -d "$@" | grep -F '(NEEDED)') || return
  printf '%s\n' "$output" "$needed"
  [[ $output == 42$'\n'*"'sqlite'"*-Dsqlite=enabled*$'\n'*TestDataSource*-Dsqlite=enabled &&
    $needed == *libpq.so* ]] &&
    ! grep -E 'sqlite|mariadb|mysql|zmq|zookeeper|cares|prometheus' <<<"$needed"
}

# With a unity size of 2, Meson 1.0 miscounts the objects of any folder with an even number of files.
with_wrap() (
  share_objects
  new_consumer wrap && mkdir subprojects &&
    printf '[wrap-git]\nurl = file://%s\nrevision = HEAD\n[provide]\ndependency_names = hads\n' \
      "$repository" >subprojects/hads.wrap &&
    CXX='ccache g++' meson setup build --force-fallback-for=hads -Dauto_features=disabled \
      -Dhads:sqlite=enabled -Dunity=on -Dunity_size=2 -Ddebug=false -Dhads:werror=true &&
    ninja -C build -j "$jobs" && answers build/consumer
)

# Usage: fetch NAME CMAKE_ARGUMENT...
# Configures a copy of the program in a folder with spaces in its name, and enters that.
fetch() {
  cp -r test/packaging/postgresql-only "$work/fetch $1" && cd "$work/fetch $1" &&
    cmake -B 'the build' -DHADS_URL="file://$repository" "${@:2}"
}

# Usage: with_fetch_content GENERATOR SHARED
with_fetch_content() (
  local files=('the build/consumer')
  if [[ $2 == ON ]]; then files+=('the build/_deps/hads-build/meson/libhads.so'); fi
  share_objects
  export CMAKE_BUILD_PARALLEL_LEVEL=$jobs
  fetch "$1" -G "$1" -DBUILD_SHARED_LIBS="$2" -DCMAKE_CXX_COMPILER=g++ \
    -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DHADS_MESON_OPTIONS=-Dwerror=true &&
    cmake --build 'the build' && is_for_postgresql_only "${files[@]}"
)

# Stops once Meson is set up, and reads the command with which it would compile.
fetch_content_passes_the_toolchain() (
  local command folder=_deps/hads-build/mesonMinSizeRel
  cat >"$work/options.cmake" <<'END'
add_compile_options(-Werror $<$<COMPILE_LANGUAGE:CXX>:-fno-plt> $<$<COMPILE_LANGUAGE:C>:-fcommon>)
add_compile_definitions(FOR_ALL $<$<CONFIG:Debug>:FOR_DEBUG>)
END
  fetch toolchain -G 'Ninja Multi-Config' -DCMAKE_CONFIGURATION_TYPES='Debug;MinSizeRel' \
    -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_CXX_FLAGS="-DWORDS='a b'" \
    -DCMAKE_PROJECT_consumer_INCLUDE="$work/options.cmake" &&
    ninja -C 'the build' -f build-MinSizeRel.ninja "$folder.stamp" &&
    command=$(grep -m 1 '"command"' "the build/$folder/compile_commands.json") || exit
  echo "$command"
  [[ $command == *clang++-19*'-DWORDS=a b'*' -Os -DNDEBUG -fno-plt -DFOR_ALL '* ]] &&
    ! grep -E ' -(O[0-3]|g|Werror|fcommon|DFOR_DEBUG) ' <<<"$command"
)

# Usage: cmake_refuses WORDS CMAKE_ARGUMENT...
cmake_refuses() {
  local output
  output=$(cmake -G Ninja -S "$repository" -B "$work/refused" -U 'HADS_*' "${@:2}" 2>&1) && return 1
  tr -s ' \n' ' ' <<<"$output" | grep -F "$1"
}

cmake_explains_its_errors() {
  cmake_refuses "HADS_DNS is 'enabled'; it must be ON, OFF or AUTO" -DHADS_DNS=enabled &&
    cmake_refuses 'Unknown options: "colour"' -DHADS_MESON_OPTIONS=-Dcolour=red &&
    cmake_refuses 'needs Meson 1.0' -DCMAKE_IGNORE_PATH="${PATH//:/;};/bin;/usr/bin;/usr/local/bin"
}

with_conan() (
  install_conan || exit
  share_objects
  export CONAN_HOME=$work/conan-home
  local conan=$HADS_TEST_CONAN/bin/conan
  cp -r test/packaging/postgresql-only "$work/conan" && cd "$work/conan" || exit
  # These give the command line of the other builds.
  printf '%s\n' '[binaries]' "cpp = ['ccache', 'g++']" \
    '[project options]' 'debug = false' 'werror = true' >flags.ini
  CC=gcc CXX=g++ "$conan" profile detect && "$conan" remote remove '*' &&
    "$conan" export --no-remote "$repository" &&
    "$conan" install . --no-remote --build=missing --output-folder=build \
      -s build_type=Debug -s compiler.cppstd=20 -c tools.build:jobs="$jobs" \
      -c tools.meson.mesontoolchain:extra_machine_files="['$PWD/flags.ini']" &&
    grep -qF ' -O0 ' "$CONAN_HOME"/p/b/*/b/build-debug/compile_commands.json &&
    cmake -G Ninja -B build --toolchain build/conan_toolchain.cmake -DCMAKE_BUILD_TYPE=Debug &&
    ninja -C build && is_for_postgresql_only build/consumer
)
