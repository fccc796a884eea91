find_package(nlohmann_json CONFIG REQUIRED GLOBAL)

# Times a bundle on made-up inputs, for `smelt bench` and for the server's measurements.
smelt_library(smelt_timing PUBLIC smelt_rt smelt_support PRIVATE nlohmann_json::nlohmann_json)
