test_suites += {
  'integration_zookeeper': files(
    'command_test.cpp',
    'fixture.cpp',
    'format_test.cpp',
    'listener_test.cpp',
    'load_test.cpp',
    'outage_test.cpp',
    'patroni_test.cpp',
    'register_test.cpp',
    'roster_test.cpp',
  ),
}
