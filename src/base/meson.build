hads_sources += files(
  'error.cpp',
  'fork.cpp',
  'latency_profile.cpp',
  'local_file.cpp',
  'names.cpp',
  'plain_text.cpp',
  'text.cpp',
  'utf8.cpp',
  'wording.cpp',
)
