# cmake -DOUTPUT=<file.cc> -DFILES=<file>;... -P embed.cmake: defines `SqlFiles`, of statements.h.
set(source "#include <string_view>\n\nnamespace threadmill::service::postgres {\n")
string(APPEND source "std::string_view SqlFiles() {\n  return\n")
foreach(file IN LISTS FILES)
  file(READ ${file} text)
  string(APPEND source "R\"sql(${text})sql\"\n")
endforeach()
file(WRITE ${OUTPUT} "${source};\n}\n}\n")
