// What NVRTC gives every source that CuPy compiles.
#pragma once
#pragma clang system_header

#include <lt_prelude.h>

#include <initializer_list>
#include <new>  // before the pragma that would make its operators clash
