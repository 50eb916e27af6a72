test_suites += {
  'integration_sick': files(
    'hedge_test.cpp',
    'lost_link_test.cpp',
    'node_error_test.cpp',
    'replica_test.cpp',
  ),
}
