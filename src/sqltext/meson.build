hads_sources += files(
  'effects.cpp',
  'insert_shape.cpp',
  'lexer.cpp',
  'scanner.cpp',
  'splitter.cpp',
)
