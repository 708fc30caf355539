cmake_minimum_required(VERSION 3.21)
project(reverse LANGUAGES CXX)

find_package(GTest REQUIRED)
find_program(CONSAN consan REQUIRED)
include(GoogleTest)
enable_testing()

add_executable(reverse_test reverse_test.cpp)
target_compile_options(reverse_test PRIVATE -O2 -g --offload-arch=gfx942)
target_link_libraries(reverse_test PRIVATE GTest::gtest_main)

# CMake before 3.29 has no TEST_LAUNCHER, but starts tests through the emulator.
if(CMAKE_VERSION VERSION_LESS 3.29)
  set(launcher CROSSCOMPILING_EMULATOR)
else()
  set(launcher TEST_LAUNCHER)
endif()
set_property(TARGET reverse_test PROPERTY ${launcher} sh ${CMAKE_CURRENT_SOURCE_DIR}/under-consan.sh ${CONSAN})
gtest_discover_tests(reverse_test)
