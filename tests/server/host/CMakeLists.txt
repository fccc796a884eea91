smelt_test(host_test smelt_host smelt_onnx)

# One library for each way in which loading can go, each in a folder of its own.
set(libraries ${PROJECT_BINARY_DIR}/tests/host_plugins)
foreach(kind IN ITEMS GOOD NEWER NO_ENTRY UNRESOLVED)
  add_library(host_plugin_${kind} MODULE bare_plugin.c)
  target_compile_definitions(host_plugin_${kind} PRIVATE ${kind})
  target_link_libraries(host_plugin_${kind} PRIVATE smelt_sdk)
  set_target_properties(host_plugin_${kind} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${libraries}/${kind})
  add_dependencies(host_test host_plugin_${kind})
endforeach()
target_compile_definitions(host_test PRIVATE LIBRARIES="build/tests/host_plugins/")
