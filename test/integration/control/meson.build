test_suites += {
  'integration_control': files(
    'alerts_test.cpp',
    'application.cpp',
    'channel_test.cpp',
    'check_test.cpp',
    'clusters_test.cpp',
    'database_commands_test.cpp',
    'diagnosis_test.cpp',
    'endpoint_test.cpp',
    'instances_test.cpp',
    'metrics_test.cpp',
    'operating_test.cpp',
    'site.cpp',
    'statements_test.cpp',
    'usage_test.cpp',
  ),
}
