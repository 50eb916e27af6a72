test_suites += {
  'unit_core': files(
    'arrival_time_test.cpp',
    'cluster_state_test.cpp',
    'election_test.cpp',
    'lag_test.cpp',
    'lane_queue_test.cpp',
    'late_test.cpp',
    'machine_test.cpp',
    'node_health_test.cpp',
    'overflow_test.cpp',
    'ranking_test.cpp',
    'retry_policy_test.cpp',
    'sha256_test.cpp',
    'sick_node_test.cpp',
    'waiting_test.cpp',
    'write_token_test.cpp',
  ),
}
