# Writes the TorchScript files `scripts` into the C++ file `output`.
set(text "#include \"passes/scripts/sources.h\"\n\nstd::string_view shapeprop::scriptSources() {\n  return")
foreach(script IN LISTS scripts)
  file(READ ${script} source)
  string(APPEND text " R\"script(\n${source})script\"")
endforeach()
file(WRITE ${output} "${text};\n}\n")
