test_suites += {
  'integration_support': files(
    'process_test.cpp',
    'relay_test.cpp',
    'servers_test.cpp',
    'sick_replica_test.cpp',
  ),
}
