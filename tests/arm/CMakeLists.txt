# `./dev test-arm` cross-compiles this. Building it here too keeps it compiling, and linted.
add_library(run_raw OBJECT run_raw.cc)
target_link_libraries(run_raw PRIVATE smelt_rt)
