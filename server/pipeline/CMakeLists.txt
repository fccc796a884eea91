add_subdirectory(resolve)
add_subdirectory(job)
