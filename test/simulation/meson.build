test_suites += {
  'simulation_bank': files(
    '../chaos/bank.cpp',
    'application.cpp',
    'cluster.cpp',
    'driver.cpp',
    'faults.cpp',
    'server.cpp',
    'simulation.cpp',
    'simulation_test.cpp',
  ),
}
