install_subdir('../include/hads', install_dir: get_option('includedir'))
install_data('hads-alerts.yml', install_dir: get_option('datadir') / 'hads')

import('pkgconfig').generate(
  hads_library,
  description: 'One data source over many database nodes',
)

# The CMake package is written from templates, so that building hads needs no CMake.
libdir = get_option('libdir')
up_to_prefix = '../..'
foreach unused : libdir.split('/')
  up_to_prefix = up_to_prefix / '..'
endforeach

modules = []
foreach dep : link_deps
  if dep.found() and dep.type_name() == 'pkgconfig'
    modules += dep.name()
  endif
endforeach

is_static = get_option('default_library') == 'static'
cmake_values = {
  'VERSION': meson.project_version(),
  'KIND': is_static ? 'STATIC' : 'SHARED',
  'FILE': is_static ? 'libhads.a' : 'libhads.so.' + meson.project_version(),
  'SONAME': 'libhads.so.' + series,
  'INCLUDE_DIR': up_to_prefix / get_option('includedir'),
  'MODULES': ' '.join(modules),
  'PLAIN_LIBRARIES': zookeeper_library.found() ? 'zookeeper_mt' : '',
}
foreach name : ['hads-config.cmake', 'hads-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: cmake_values,
    install_dir: libdir / 'cmake/hads',
  )
endforeach

# CMakeLists.txt and conanfile.py learn from this file what was built, and what it links.
configure_file(input: 'library.json.in', output: 'library.json', configuration: cmake_values)
