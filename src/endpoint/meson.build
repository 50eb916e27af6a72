hads_sources += files(
  'driver_defaults.cpp',
  'driver_registry.cpp',
  'endpoint.cpp',
  'expansion.cpp',
  'host_list.cpp',
  'inspection.cpp',
  'mysql_hosts.cpp',
  'postgres_hosts.cpp',
  'url.cpp',
)
