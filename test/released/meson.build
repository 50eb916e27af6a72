if not get_option('released_tests')
  subdir_done()
endif

test_suites += {
  'integration_released': files(
    '../integration/zookeeper/fixture.cpp',
    'messages_test.cpp',
    'programs_test.cpp',
    'stored_test.cpp',
  ),
}

# The programs see only the public API. A new warning in one of them fails a build with `werror`,
# as it would fail a user's.
released_programs = []
foreach name : [
  'custom',
  'demo',
  'extensions',
  'failover',
  'manual',
  'watched_file',
  'zookeeper_listener',
  'zookeeper_register',
]
  program_deps = [hads_dep]
  program_options = test_options
  if name == 'manual'
    program_deps += dependency('prometheus-cpp-pull')
    program_options += 'warning_level=0' # Its blocks leave their variables unused.
  endif
  released_programs += executable(
    'released_' + name,
    import('fs').copyfile('programs' / name + '.cpp.txt', name + '.cpp'),
    dependencies: program_deps,
    override_options: program_options,
  )
endforeach
alias_target('released_programs', released_programs)
