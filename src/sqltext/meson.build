hads_sources += files(
  'effects.cpp',
  'lexer.cpp',
  'scanner.cpp',
)
