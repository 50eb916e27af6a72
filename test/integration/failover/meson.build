test_suites += {
  'integration_failover': files(
    'commit_test.cpp',
    'examples_test.cpp',
    'freshness_test.cpp',
    'names_test.cpp',
    'one_url_test.cpp',
    'options_test.cpp',
    'primary_test.cpp',
  ),
}
