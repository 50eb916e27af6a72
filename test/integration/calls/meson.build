test_suites += {
  'integration_calls': files(
    'asio_test.cpp',
    'asio_tokens_test.cpp',
    'async_test.cpp',
    'handles_test.cpp',
    'one_path_test.cpp',
    'own_driver_test.cpp',
    'pipeline_test.cpp',
    'settings_test.cpp',
    'target_test.cpp',
    'together_test.cpp',
    'tracer_test.cpp',
    'write_group_test.cpp',
  ),
}
