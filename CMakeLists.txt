# Gives a CMake project the target hads::hads, through FetchContent or add_subdirectory.
# meson.build describes the build; this file only has Meson run it with that project's toolchain.
cmake_minimum_required(VERSION 3.21)
project(hads CXX)

find_program(HADS_MESON meson DOC "The Meson that builds hads")
find_program(HADS_NINJA NAMES ninja ninja-build DOC "The Ninja that Meson builds hads with")
find_package(PkgConfig QUIET)
foreach(tool HADS_MESON HADS_NINJA PKG_CONFIG_EXECUTABLE)
  if(NOT EXISTS "${${tool}}")
    message(FATAL_ERROR
      "Building hads needs Meson 1.0, Ninja and pkg-config, but ${tool} is '${${tool}}'. "
      "Install them (on Debian: apt-get install meson ninja-build pkg-config), or set ${tool}.")
  endif()
endforeach()

# Options

option(HADS_AUTO_FEATURES "Build each feature that is AUTO, if its libraries are there" ON)
option(HADS_SHARED "Build hads as a shared library" ${BUILD_SHARED_LIBS})
set(HADS_JOBS "$ENV{CMAKE_BUILD_PARALLEL_LEVEL}" CACHE STRING "Most compilers to run at once")
set(HADS_MESON_OPTIONS "" CACHE STRING "A list of further arguments for `meson setup`")

# CMake's flags alone decide on optimisation and debug information.
set(options -Doptimization=plain -Ddebug=false -Dunity=on
  -Dcommand=disabled -Dexamples=disabled -Dtests=disabled)
if(HADS_SHARED)
  list(APPEND options -Ddefault_library=shared)
endif()

file(READ meson_options.txt features)
string(REGEX REPLACE "\n\n.*" "" features "${features}")
string(REGEX MATCHALL "option\\('[^\n]*" features "${features}")
foreach(line IN LISTS features)
  string(REGEX MATCH "'([a-z_]+)'.* description: '(.*)'" line "${line}")
  set(feature "${CMAKE_MATCH_1}")
  string(TOUPPER "HADS_${feature}" variable)
  set(${variable} AUTO CACHE STRING "${CMAKE_MATCH_2}: ON, OFF or AUTO")
  string(TOUPPER "${${variable}}" value)
  if(value MATCHES "^(ON|TRUE|YES|1)$")
    list(APPEND options -D${feature}=enabled)
  elseif(value MATCHES "^(OFF|FALSE|NO|0)$" OR (value STREQUAL "AUTO" AND NOT HADS_AUTO_FEATURES))
    list(APPEND options -D${feature}=disabled)
  elseif(NOT value STREQUAL "AUTO")
    message(FATAL_ERROR "${variable} is '${${variable}}'; it must be ON, OFF or AUTO.")
  endif()
endforeach()
list(APPEND options ${HADS_MESON_OPTIONS})

# The library

include(packaging/run-meson.cmake)
hads_probe(description)
foreach(key version kind file soname modules plain_libraries)
  string(JSON hads_${key} GET "${description}" ${key})
endforeach()

add_library(hads::hads ${hads_kind} IMPORTED GLOBAL)
target_include_directories(hads::hads INTERFACE "${PROJECT_SOURCE_DIR}/include")
target_compile_features(hads::hads INTERFACE cxx_std_20)
target_link_libraries(hads::hads INTERFACE -pthread)
if(HADS_SHARED)
  set_target_properties(hads::hads PROPERTIES IMPORTED_SONAME "${hads_soname}")
else()
  separate_arguments(hads_modules)
  pkg_check_modules(hads_needs REQUIRED QUIET ${hads_modules})
  target_link_libraries(hads::hads INTERFACE ${hads_needs_LINK_LIBRARIES} ${hads_plain_libraries})
endif()
hads_build(hads::hads "${hads_file}" "${description}")
message(STATUS "hads ${hads_version}: ${hads_file}, built by ${HADS_MESON}")
