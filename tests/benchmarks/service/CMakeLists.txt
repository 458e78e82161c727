# Part of the main build, whose generated stubs they share. `../run` builds them.
function(service_benchmark name)
  add_executable(bench_${name} EXCLUDE_FROM_ALL ${name}.cc ../driver/protocol.cc)
  target_include_directories(bench_${name} PRIVATE ..)
  target_link_libraries(bench_${name} PRIVATE ${ARGN})
endfunction()

service_benchmark(bare_echo threadmill_protos threadmill_allocator)
service_benchmark(bare_stream threadmill_protos threadmill_allocator)
service_benchmark(gearman)
service_benchmark(load threadmill_protos)
service_benchmark(open_loop threadmill_protos)
service_benchmark(spawn)
