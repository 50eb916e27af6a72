# TestDataSource refers to this file, which calls no function of SQLite.
hads_sources += files('planned_failures.cpp')

if sqlite_dep.found()
  hads_sources += files(
    'change_counts.cpp',
    'database.cpp',
    'file_watch.cpp',
    'native.cpp',
    'result_codes.cpp',
    'rounding_watch.cpp',
    'sqlite_driver.cpp',
    'sqlite_options.cpp',
    'sqlite_statement.cpp',
  )
endif
