hads_sources += files(
  'error.cpp',
  'fork.cpp',
  'local_file.cpp',
  'names.cpp',
  'text.cpp',
  'wording.cpp',
)
