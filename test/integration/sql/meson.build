test_suites += {
  'integration_sql': files(
    'arrays_test.cpp',
    'bulk_test.cpp',
    'details_test.cpp',
    'fault_test.cpp',
    'keys_test.cpp',
    'limits_test.cpp',
    'lists_test.cpp',
    'numbered_test.cpp',
    'return_test.cpp',
    'sqlite_test.cpp',
    'statements_test.cpp',
    'test_database.cpp',
    'text_test.cpp',
    'transactions_test.cpp',
    'types_test.cpp',
  ),
}
