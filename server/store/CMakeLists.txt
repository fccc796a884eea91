find_package(aws-cpp-sdk-core CONFIG REQUIRED)
find_package(aws-cpp-sdk-s3 CONFIG REQUIRED)

smelt_library(smelt_store
  PUBLIC smelt_support absl::synchronization absl::time
  PRIVATE aws-cpp-sdk-core aws-cpp-sdk-s3)
