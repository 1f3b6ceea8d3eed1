# CMake requires this file. A trial compile would cost every configure a second, and the first source tells as much.
set(CMAKE_ASC_COMPILER_WORKS TRUE)
