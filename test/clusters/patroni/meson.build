test_suites += {
  'clusters_patroni': files('../../chaos/bank.cpp', 'drill_test.cpp', 'patroni_cluster.cpp'),
}
