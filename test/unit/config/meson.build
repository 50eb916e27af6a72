test_suites += {
  'unit_config': files(
    'dialects_test.cpp',
    'factory_test.cpp',
    'file_listener_test.cpp',
    'json_test.cpp',
    'limits_test.cpp',
    'live_file_test.cpp',
    'nodes_test.cpp',
    'properties_test.cpp',
    'reading.cpp',
    'reference_test.cpp',
    'samples_test.cpp',
    'secrets_test.cpp',
    'settings_test.cpp',
    'url_test.cpp',
    'utf8_test.cpp',
  ),
}
