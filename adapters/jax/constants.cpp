// The constants that XLA reads. CMakeLists.txt defines those that it does not, from unused.txt.
#include "abi.hpp"

using tutti::jax::complex_bit;
using tutti::jax::Handle;

#pragma GCC visibility push(default)
extern "C" {

int mpiwrapper_version_major = 2;
int mpiwrapper_version_minor = 11;
int mpiwrapper_version_patch = 0;
int mpiabi_version_major = 2;
int mpiabi_version_minor = 10;
int mpiabi_version_patch = 0;
void mpiwrapper_export_fortran_constants_() {}

int MPIABI_SUCCESS = tutti::jax::success;
int MPIABI_UNDEFINED = TUTTI_NO_COLOR;
Handle MPIABI_COMM_WORLD = tutti::jax::world_handle;

Handle MPIABI_SUM = TUTTI_SUM;
Handle MPIABI_PROD = TUTTI_PRODUCT;
Handle MPIABI_MIN = TUTTI_MIN;
Handle MPIABI_MAX = TUTTI_MAX;

Handle MPIABI_BYTE = TUTTI_UINT8;
Handle MPIABI_INT8_T = TUTTI_INT8;
Handle MPIABI_UINT8_T = TUTTI_UINT8;
Handle MPIABI_INT16_T = TUTTI_INT16;
Handle MPIABI_UINT16_T = TUTTI_UINT16;
Handle MPIABI_INT32_T = TUTTI_INT32;
Handle MPIABI_UINT32_T = TUTTI_UINT32;
Handle MPIABI_INT64_T = TUTTI_INT64;
Handle MPIABI_UINT64_T = TUTTI_UINT64;
Handle MPIABI_FLOAT = TUTTI_FLOAT32;
Handle MPIABI_DOUBLE = TUTTI_FLOAT64;
Handle MPIABI_C_COMPLEX = TUTTI_FLOAT32 | complex_bit;
Handle MPIABI_C_DOUBLE_COMPLEX = TUTTI_FLOAT64 | complex_bit;

/// Names no type, operator or communicator, so a later XLA that passes it gets an error.
Handle tutti_jax_unused_constant = 0xfe;
}
#pragma GCC visibility pop
