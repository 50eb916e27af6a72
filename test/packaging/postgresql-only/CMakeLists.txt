cmake_minimum_required(VERSION 3.21)
project(consumer C CXX)

if(DEFINED HADS_URL)
  include(FetchContent)
  set(HADS_AUTO_FEATURES OFF)
  set(HADS_POSTGRESQL ON)
  FetchContent_Declare(hads GIT_REPOSITORY "${HADS_URL}" GIT_TAG main)
  FetchContent_MakeAvailable(hads)
else()
  find_package(hads 0.3 REQUIRED)
endif()

add_executable(consumer main.cpp)
# With this option the program names every library that it was given, even an unused one.
target_link_options(consumer PRIVATE LINKER:--no-as-needed)
target_link_libraries(consumer PRIVATE hads::hads)
