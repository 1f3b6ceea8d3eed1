# find_package(ASC) for the host architecture. It may run before project(), so it only prepares the language.
list(INSERT CMAKE_MODULE_PATH 0 "${CMAKE_CURRENT_LIST_DIR}")
get_filename_component(FARM_HOST_FOLDER "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)

# Plain C++ targets call ACL too, and are linked by the C++ compiler. The runtime is all in headers, so an empty
# archive stands for each CANN library. link_directories() would put the build folder into the RPATH.
include_directories(BEFORE "${FARM_HOST_FOLDER}/include")
if(NOT CMAKE_CXX_STANDARD)
  set(CMAKE_CXX_STANDARD 17)
endif()
file(STRINGS "${FARM_HOST_FOLDER}/cann_libraries.txt" _farm_libraries)
foreach(_farm_library IN LISTS _farm_libraries)
  set(_farm_archive "${CMAKE_BINARY_DIR}/CMakeFiles/farm-host/lib${_farm_library}.a")
  if(NOT EXISTS "${_farm_archive}")
    file(WRITE "${_farm_archive}" "!<arch>\n")
  endif()
endforeach()
add_link_options("-L${CMAKE_BINARY_DIR}/CMakeFiles/farm-host")
