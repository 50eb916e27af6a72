bench_deps = [hads_dep, hads_deps, test_support_dep]
bench_deps += declare_dependency(
  include_directories: '.',
  link_with: static_library(
    'bench_common',
    'common/java_program.cpp',
    'common/measure.cpp',
    'common/report.cpp',
    'common/setup.cpp',
    dependencies: bench_deps,
  ),
)

executable('failover_bench', 'failover_bench.cpp', dependencies: bench_deps)

executable(
  'load_bench',
  'load/callers.cpp',
  'load/healthy.cpp',
  'load/lost_links.cpp',
  'load/main.cpp',
  'load/overload.cpp',
  'load/plan.cpp',
  'load/sick.cpp',
  'load/sick_ways.cpp',
  'load/sicknesses.cpp',
  'load/stalls.cpp',
  'load/ways.cpp',
  dependencies: bench_deps,
)

executable(
  'async_bench',
  'async/calls.cpp',
  'async/consistency.cpp',
  'async/coroutines.cpp',
  'async/handles.cpp',
  'async/main.cpp',
  'async/monitoring.cpp',
  'async/pgbench.cpp',
  'async/pipelined_reads.cpp',
  'speed/raw_clients.cpp',
  dependencies: bench_deps,
)

peer_deps = []
foreach name : ['soci_core', 'PocoFoundation', 'PocoData', 'PocoDataSQLite']
  peer_deps += cpp.find_library(name)
endforeach

executable(
  'speed_bench',
  '../test/integration/zookeeper/fixture.cpp',
  'speed/borrow.cpp',
  'speed/copy.cpp',
  'speed/main.cpp',
  'speed/peers.cpp',
  'speed/raw_clients.cpp',
  'speed/scale.cpp',
  'speed/sql.cpp',
  'speed/zookeeper.cpp',
  dependencies: [bench_deps, peer_deps],
)
executable('counts_bench', 'speed/counts_bench.cpp', dependencies: hads_dep)
