smelt_test(service_test smelt_service)

# Two versions of one plugin, each in a folder of its own, for the tests of faults and reloads.
foreach(version IN ITEMS 1 2)
  add_library(faulty_${version} MODULE faulty/plugin.cc)
  target_link_libraries(faulty_${version} PRIVATE smelt_sdk)
  target_compile_definitions(faulty_${version} PRIVATE VERSION="${version}")
  target_compile_options(faulty_${version} PRIVATE -O0)
  set_target_properties(faulty_${version} PROPERTIES
    OUTPUT_NAME faulty LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/faulty_${version})
endforeach()
