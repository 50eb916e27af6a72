project(
  'hads',
  'cpp',
  version: '0.3.0',
  license: 'Apache-2.0',
  meson_version: '>= 1.0.0',
  default_options: [
    'cpp_std=c++20',
    'warning_level=3',
    'optimization=2',
    'debug=false',
    'default_library=static',
    'unity_size=100',
    'pkgconfig.relocatable=true',
  ],
)

cpp = meson.get_compiler('cpp')

# In a unity build g++ takes each source for a header, and warns of its anonymous namespace.
unity_args = cpp.get_supported_arguments('-Wno-subobject-linkage')
if get_option('unity') != 'off'
  add_project_arguments(unity_args, language: 'cpp')
endif

# Dependencies. The comment on each minimum version names what needs it. With `auto`, a library that
# is too old counts as missing. docs/installing.md lists the same versions.

threads_dep = dependency('threads')
fmt_dep = dependency('fmt', version: '>= 8.0.0') # format strings checked at compile time
json_dep = dependency('nlohmann_json', version: '>= 3.9.0') # ordered_json
# utfcpp is header-only and has no pkg-config file.
cpp.has_header('utf8.h', required: true)
sqlite_dep = dependency(
  'sqlite3',
  version: '>= 3.37.0', # sqlite3_changes64
  required: get_option('sqlite'),
)
libpq_dep = dependency(
  'libpq',
  version: '>= 14', # PQenterPipelineMode
  required: get_option('postgresql'),
  include_type: 'system',
)
mariadb_dep = dependency(
  'libmariadb',
  version: '>= 3.3.0', # MARIADB_OPT_RESTRICTED_AUTH
  required: get_option('mariadb'),
  include_type: 'system',
)
prometheus_dep = dependency(
  'prometheus-cpp-core',
  version: '>= 0.9.0', # a const Collectable::Collect
  required: get_option('prometheus'),
)
cares_dep = dependency(
  'libcares',
  version: '>= 1.17.2', # ares_expand_name escapes what is no part of a host name
  required: get_option('dns'),
  include_type: 'system',
)
libzmq_dep = dependency(
  'libzmq',
  version: '>= 4.2.1', # zmq_curve_public
  required: get_option('zeromq'),
)
zeromq_dep = dependency(
  'cppzmq',
  version: '>= 4.7.0', # zmq::sockopt
  required: get_option('zeromq').require(libzmq_dep.found()),
  include_type: 'system',
)

# ZooKeeper's client has no pkg-config file, so look for the newest function that hads calls.
zookeeper_option = get_option('zookeeper')
if zookeeper_option.allowed()
  zookeeper_option = zookeeper_option.require(
    cpp.has_header_symbol('zookeeper/zookeeper.h', 'zoo_set_servers_resolution_delay'),
    error_message: 'it needs the C client of ZooKeeper 3.7 or later',
  )
endif
zookeeper_library = cpp.find_library('zookeeper_mt', required: zookeeper_option)
zookeeper_dep = zookeeper_library
if zookeeper_library.found()
  # Without THREADED the header hides the synchronous calls.
  zookeeper_dep = declare_dependency(dependencies: zookeeper_library, compile_args: '-DTHREADED')
endif

features = {
  'sqlite': sqlite_dep,
  'postgresql': libpq_dep,
  'mariadb': mariadb_dep,
  'zookeeper': zookeeper_dep,
  'dns': cares_dep,
  'zeromq': zeromq_dep,
  'prometheus': prometheus_dep,
}

hads_deps = [threads_dep, fmt_dep, json_dep]
has_every_feature = true
build_options = configuration_data()
build_options.set_quoted('HADS_VERSION', meson.project_version())
foreach name, dep : features
  build_options.set10('HADS_WITH_' + name.to_upper(), dep.found())
  hads_deps += dep
  has_every_feature = has_every_feature and dep.found()
  summary(name, dep.found(), bool_yn: true, section: 'Features')
endforeach
configure_file(output: 'build_options.hpp', configuration: build_options)

# The library

public_includes = include_directories('include')
internal_includes = [public_includes, include_directories('.', 'src')]

library_folders = [
  'src/platform',
  'src/base',
  'src/runtime',
  'src/sqltext',
  'src/values',
  'src/endpoint',
  'src/drivers',
  'src/drivers/sqlite',
  'src/drivers/postgresql',
  'src/drivers/mariadb',
  'src/session',
  'src/pool',
  'src/cluster',
  'src/routing',
  'src/calls',
  'src/listening',
  'src/config',
  'selectors',
  'listeners',
  'listeners/dns',
  'listeners/file',
  'listeners/zookeeper',
  'src/control',
  'src/facade',
]

# A target for each folder, so that a unity build never mixes two folders' private names.
hads_objects = []
# Without src/platform, for the simulation to bring its own.
portable_objects = []
foreach folder : library_folders
  hads_sources = []
  subdir(folder)
  if hads_sources.length() > 0
    objects = static_library(
      folder.underscorify(),
      hads_sources,
      include_directories: internal_includes,
      dependencies: hads_deps,
      gnu_symbol_visibility: 'inlineshidden',
      pic: true,
      # Meson 1.0 expects one object too many when the number of sources is a multiple of the unity
      # size. A parent project chooses that size, so set one that no folder reaches.
      override_options: ['unity_size=1000'],
    ).extract_all_objects(recursive: false)
    hads_objects += objects
    if folder != 'src/platform'
      portable_objects += objects
    endif
  endif
endforeach

# The tests and the command link this archive, in which they can reach the internal symbols.
hads_internal_dep = declare_dependency(
  link_with: static_library('hads_internal', objects: hads_objects),
  include_directories: internal_includes,
  dependencies: hads_deps,
)

hads_portable_dep = declare_dependency(
  link_with: static_library('hads_portable', objects: portable_objects, build_by_default: false),
  include_directories: internal_includes,
  dependencies: hads_deps,
)

# What a program that links hads needs as well. The header-only libraries are left out.
link_deps = [threads_dep, sqlite_dep, fmt_dep, libpq_dep, mariadb_dep, prometheus_dep]
link_deps += [cares_dep, zookeeper_library]
if zeromq_dep.found()
  link_deps += libzmq_dep
endif

# The binary interface may change with each minor version, so the library's name has both numbers.
version_parts = meson.project_version().split('.')
series = version_parts[0] + '.' + version_parts[1]
exports = meson.current_source_dir() / 'packaging/exports.map'
hads_library = library(
  'hads',
  objects: hads_objects,
  dependencies: link_deps,
  include_directories: public_includes,
  link_language: 'cpp',
  link_args: '-Wl,--version-script=' + exports,
  link_depends: exports,
  version: meson.project_version(),
  soversion: series,
  install: true,
)
hads_dep = declare_dependency(
  link_with: hads_library,
  include_directories: public_includes,
  dependencies: threads_dep,
)
meson.override_dependency('hads', hads_dep)
subdir('packaging')

# Programs

# Those that the tests run.
programs = []
command_option = get_option('command').disable_auto_if(meson.is_subproject())
cli11_dep = dependency('CLI11', version: '>= 2.0.0', required: command_option)
cli_sources = []
if cli11_dep.found()
  subdir('src/cli')
endif
if cli_sources.length() > 0
  hads_command = executable(
    'hads',
    cli_sources,
    dependencies: [hads_internal_dep, cli11_dep],
    install: true,
  )
  programs += hads_command
endif

if get_option('examples').disable_auto_if(meson.is_subproject()).allowed()
  subdir('examples')
  alias_target('programs', programs)
endif

tests_option = get_option('tests').disable_auto_if(meson.is_subproject()).require(
  sqlite_dep.found() and libpq_dep.found() and mariadb_dep.found(),
  error_message: 'the tests need the options sqlite, postgresql and mariadb',
)
with_tests = cpp.has_header('doctest/doctest.h', required: tests_option)
with_benchmarks = get_option('benchmarks').enabled()
if with_tests or with_benchmarks
  subdir('test/support')
endif
if with_tests
  subdir('test')
endif
if with_benchmarks
  subdir('bench')
endif
