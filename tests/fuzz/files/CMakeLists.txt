# Without libFuzzer they are only compiled, which keeps them current and lets the linter see them.
function(smelt_fuzzer target)
  if(SMELT_SANITIZERS MATCHES fuzzer)
    add_executable(${target} ${target}.cc)
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${target} OBJECT ${target}.cc)
  endif()
  target_link_libraries(${target} PRIVATE ${ARGN})
endfunction()

smelt_fuzzer(import_fuzzer smelt_onnx smelt_ops)
smelt_fuzzer(bundle_fuzzer smelt_runtime)
add_dependencies(bundle_fuzzer scale_module)
