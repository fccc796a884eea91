cmake_minimum_required(VERSION 3.20)
project(RunBundle LANGUAGES C)

find_package(Smelt REQUIRED)

add_executable(run_bundle run_bundle.c)
target_link_libraries(run_bundle PRIVATE Smelt::runtime)
