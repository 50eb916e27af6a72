hads_sources += files(
  'driver_registry.cpp',
  'endpoint.cpp',
  'expansion.cpp',
  'url.cpp',
)
