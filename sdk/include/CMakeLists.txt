add_library(smelt_sdk INTERFACE)
target_include_directories(smelt_sdk INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
