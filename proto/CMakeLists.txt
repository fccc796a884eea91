find_package(absl CONFIG REQUIRED GLOBAL)
find_package(Protobuf CONFIG REQUIRED GLOBAL)
find_package(gRPC CONFIG REQUIRED GLOBAL)

# smelt_proto_library(NAME cpp|grpc FILE...): the messages or the stubs of FILEs, which are named
# from the calling folder. "a/b.proto" is included as "a/b.pb.h" or "a/b.grpc.pb.h".
function(smelt_proto_library target language)
  set(out ${CMAKE_CURRENT_BINARY_DIR}/${target})
  set(suffix pb)
  if(language STREQUAL grpc)
    set(suffix grpc.pb)
    set(plugin --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
  endif()
  file(MAKE_DIRECTORY ${out})
  add_library(${target} STATIC)
  foreach(file IN LISTS ARGN)
    string(REGEX REPLACE "proto$" ${suffix} stem ${out}/${file})
    add_custom_command(OUTPUT ${stem}.cc ${stem}.h DEPENDS ${file} DEPFILE ${stem}.d
      COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} -I ${PROJECT_SOURCE_DIR}/proto
              ${plugin} --${language}_out=${out} --dependency_out=${stem}.d
              ${CMAKE_CURRENT_SOURCE_DIR}/${file})
    target_sources(${target} PRIVATE ${stem}.cc)
  endforeach()
  target_include_directories(${target} PUBLIC ${out})
  target_compile_options(${target} PRIVATE -O1 -w)
endfunction()

smelt_proto_library(smelt_proto cpp smelt/v1/pipeline.proto smelt/v1/report.proto)
target_link_libraries(smelt_proto PUBLIC protobuf::libprotobuf)

set(services smelt/v1/blobs.proto smelt/v1/jobs.proto smelt/v1/service.proto)
smelt_proto_library(smelt_service_proto cpp ${services})
target_link_libraries(smelt_service_proto PUBLIC smelt_proto)

smelt_proto_library(smelt_grpc grpc ${services})
target_link_libraries(smelt_grpc PUBLIC smelt_service_proto gRPC::grpc++)

smelt_proto_library(smelt_health_proto cpp grpc/health/v1/health.proto)
target_link_libraries(smelt_health_proto PUBLIC protobuf::libprotobuf)
