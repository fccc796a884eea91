# build/python/smelt is the package as a wheel has it, but made of links.
set(package ${PROJECT_BINARY_DIR}/python/smelt)
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/smelt smelt/*.py smelt/py.typed)
file(REMOVE_RECURSE ${package})
file(MAKE_DIRECTORY ${package})
foreach(file IN LISTS files)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/smelt/${file} ${package}/${file} SYMBOLIC)
endforeach()
file(CREATE_LINK ../../lib/libsmelt_rt.so.1 ${package}/libsmelt_rt.so.1 SYMBOLIC)
