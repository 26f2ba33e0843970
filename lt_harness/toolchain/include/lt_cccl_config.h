// The settings that CUB and Thrust take from libcu++.
#pragma once

#define CCCL_MAJOR_VERSION 2
#define CCCL_MINOR_VERSION 3
#define CCCL_PATCH_VERSION 2
#define _CCCL_IMPLICIT_SYSTEM_HEADER_CLANG
#define _CCCL_DIAG_SUPPRESS_CLANG(warning)
#define _CCCL_DIAG_SUPPRESS_GCC(warning)
#define _CCCL_DIAG_SUPPRESS_NVHPC(warning)
#define _CCCL_DIAG_SUPPRESS_DEPRECATED_PUSH
#define _CCCL_DIAG_SUPPRESS_DEPRECATED_POP
