hads_sources += files(
  'error.cpp',
  'fork.cpp',
  'latency_profile.cpp',
  'local_file.cpp',
  'names.cpp',
  'plain_text.cpp',
  'sha256.cpp',
  'text.cpp',
  'utf8.cpp',
  'wording.cpp',
)
