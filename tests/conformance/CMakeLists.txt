add_executable(reference_evaluator reference_evaluator.cc)
target_link_libraries(reference_evaluator PRIVATE smelt_onnx smelt_ops absl::status_macros absl::strings)
target_compile_options(reference_evaluator PRIVATE -O0)
set_target_properties(reference_evaluator PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
