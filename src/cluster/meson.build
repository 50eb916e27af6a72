hads_sources += files(
  'directory.cpp',
  'election.cpp',
  'lag.cpp',
  'membership.cpp',
  'monitor.cpp',
  'node.cpp',
  'node_health.cpp',
  'topology.cpp',
  'topology_report.cpp',
)
