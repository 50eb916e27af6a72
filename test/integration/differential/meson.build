test_suites += {
  'integration_differential': files(
    'alone_test.cpp',
    'batches_test.cpp',
    'differential_test.cpp',
    'generator.cpp',
    'samples.cpp',
    'subject.cpp',
    'values_test.cpp',
  ),
}
