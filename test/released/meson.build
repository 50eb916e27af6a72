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
fs = import('fs')
released_programs = []
foreach name : [
  'custom',
  'demo',
  'extensions',
  'failover',
  'http_service',
  'manual',
  'order_service',
  'watched_file',
  'zookeeper_listener',
  'zookeeper_register',
]
  program_files = [name + '.cpp']
  program_deps = [hads_dep]
  program_options = test_options
  if name == 'order_service'
    program_files = []
    foreach file : ['main.cpp', 'billing.hpp', 'catalog.hpp', 'orders.hpp', 'schema.hpp']
      program_files += name / file
    endforeach
  elif name == 'manual'
    program_deps += dependency('prometheus-cpp-pull')
    program_options += 'warning_level=0' # Its blocks leave their variables unused.
  endif
  program_sources = []
  foreach file : program_files
    program_sources += custom_target(
      input: ['upgrade.sed', 'programs' / file + '.txt'],
      output: fs.name(file),
      command: [find_program('sed'), '-f', '@INPUT@'],
      capture: true,
    )
  endforeach
  program = executable(
    'released_' + name,
    program_sources,
    dependencies: program_deps,
    override_options: program_options,
  )
  # The services take long to compile, so the check of the shared library leaves them out.
  if not name.endswith('_service')
    released_programs += program
  endif
endforeach
alias_target('released_programs', released_programs)
