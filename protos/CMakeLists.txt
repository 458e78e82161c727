# Current Protobuf describes itself with a CMake package; Debian's needs CMake's own module.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
find_package(gRPC CONFIG REQUIRED GLOBAL)

add_library(threadmill_protos STATIC)
target_include_directories(threadmill_protos SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(threadmill_protos PUBLIC gRPC::grpc++ protobuf::libprotobuf)
target_compile_options(threadmill_protos PRIVATE -w)
set_target_properties(threadmill_protos PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)

function(threadmill_generate stem)
  set(root ${CMAKE_CURRENT_SOURCE_DIR})
  set(outputs ${stem}.pb.h ${stem}.pb.cc ${stem}.grpc.pb.h ${stem}.grpc.pb.cc)
  add_custom_command(OUTPUT ${outputs}
    COMMAND protobuf::protoc -I${root} --cpp_out=. --grpc_out=.
      --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> ${root}/${stem}.proto
    DEPENDS ${root}/${stem}.proto)
  list(TRANSFORM outputs PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
  target_sources(threadmill_protos PRIVATE ${outputs})
endfunction()

threadmill_generate(threadmill/v1/executor)
threadmill_generate(threadmill/v1/worker)
threadmill_generate(grpc/health/v1/health)
threadmill_generate(otlp/v1/traces)

install(DIRECTORY threadmill DESTINATION ${CMAKE_INSTALL_DATADIR}/threadmill/protos)
