test_suites += {
  'integration_control': files(
    'application.cpp',
    'channel_test.cpp',
    'clusters_test.cpp',
    'database_commands_test.cpp',
    'endpoint_test.cpp',
    'instances_test.cpp',
    'metrics_test.cpp',
    'operating_test.cpp',
    'usage_test.cpp',
  ),
}
