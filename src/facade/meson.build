hads_sources += files(
  'factory.cpp',
  'from_file.cpp',
  'high_available_data_source.cpp',
  'listen.cpp',
  'registry.cpp',
  'standalone_pool.cpp',
  'test_data_source.cpp',
)
