test_suites += {
  'unit_core': files(
    'election_test.cpp',
    'lag_test.cpp',
    'node_health_test.cpp',
    'ranking_test.cpp',
    'write_token_test.cpp',
  ),
}
