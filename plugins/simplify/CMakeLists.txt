smelt_plugin(simplify)
target_compile_definitions(smelt_plugin_simplify PRIVATE SMELT_VERSION="${PROJECT_VERSION}")
# GCC 15 sees this in the destructors of vectors whose size it has half worked out.
target_compile_options(smelt_plugin_simplify PRIVATE -Wno-free-nonheap-object)
