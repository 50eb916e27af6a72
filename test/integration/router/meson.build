test_suites += {
  'integration_router': files(
    'changes_test.cpp',
    'health_test.cpp',
    'lifecycle_test.cpp',
    'membership_test.cpp',
    'nesting_test.cpp',
    'overload_test.cpp',
    'program_name_test.cpp',
    'retry_test.cpp',
    'selector_test.cpp',
    'test_kit_test.cpp',
  ),
}
