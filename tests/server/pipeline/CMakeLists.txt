add_library(pipeline_test_plugin MODULE test_plugin.cc)
target_link_libraries(pipeline_test_plugin PRIVATE smelt_sdk)
set_target_properties(pipeline_test_plugin PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/plugins/pipeline)
