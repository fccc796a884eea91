smelt_library(smelt_codegen PUBLIC smelt_sdk)
