add_library(fuse_everything MODULE fuse_everything.cc)
target_link_libraries(fuse_everything PRIVATE smelt_sdk)
set_target_properties(fuse_everything PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/plugins/fusion)
