test_suites += {
  'integration_differential': files(
    'differential_test.cpp',
    'generator.cpp',
    'subject.cpp',
  ),
}
