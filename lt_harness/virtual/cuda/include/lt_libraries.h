// cuBLAS, cuBLASLt and NVTX, and the names that PyTorch's headers need of cuSPARSE and cuSOLVER.
// A closed library's work is named as not checked, and what it would write becomes unknown.
#pragma once
#pragma clang system_header

#include <cuda_bf16.h>

#define CUBLAS_API_H_
#define CUBLAS_VERSION 120400
#define CUBLAS_VER_MAJOR 12
#define CUBLAS_VER_MINOR 4

typedef struct cublasContext* cublasHandle_t;
typedef struct cublasLtContext* cublasLtHandle_t;
typedef struct cusparseContext* cusparseHandle_t;
typedef struct cusolverDnContext* cusolverDnHandle_t;
typedef struct lt_MatmulDesc* cublasLtMatmulDesc_t;
typedef struct lt_MatrixLayout* cublasLtMatrixLayout_t;
typedef struct lt_MatmulPreference* cublasLtMatmulPreference_t;
typedef cudaDataType cublasDataType_t;

enum cusparseStatus_t { CUSPARSE_STATUS_SUCCESS };
enum cusolverStatus_t { CUSOLVER_STATUS_SUCCESS, CUSOLVER_STATUS_INVALID_VALUE = 3 };
enum cublasStatus_t {
  CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_NOT_INITIALIZED, CUBLAS_STATUS_ALLOC_FAILED = 3, CUBLAS_STATUS_INVALID_VALUE = 7,
  CUBLAS_STATUS_ARCH_MISMATCH, CUBLAS_STATUS_MAPPING_ERROR = 11, CUBLAS_STATUS_EXECUTION_FAILED = 13,
  CUBLAS_STATUS_INTERNAL_ERROR, CUBLAS_STATUS_NOT_SUPPORTED, CUBLAS_STATUS_LICENSE_ERROR
};
enum cublasOperation_t { CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_OP_C };
enum cublasFillMode_t { CUBLAS_FILL_MODE_LOWER, CUBLAS_FILL_MODE_UPPER };
enum cublasDiagType_t { CUBLAS_DIAG_NON_UNIT, CUBLAS_DIAG_UNIT };
enum cublasSideMode_t { CUBLAS_SIDE_LEFT, CUBLAS_SIDE_RIGHT };
enum cublasPointerMode_t { CUBLAS_POINTER_MODE_HOST, CUBLAS_POINTER_MODE_DEVICE };
enum cublasMath_t { CUBLAS_DEFAULT_MATH, CUBLAS_TENSOR_OP_MATH, CUBLAS_PEDANTIC_MATH, CUBLAS_TF32_TENSOR_OP_MATH };
enum cublasGemmAlgo_t { CUBLAS_GEMM_DEFAULT = -1, CUBLAS_GEMM_DEFAULT_TENSOR_OP = 99 };
enum cublasComputeType_t {
  CUBLAS_COMPUTE_16F = 64, CUBLAS_COMPUTE_32F = 68, CUBLAS_COMPUTE_64F = 70, CUBLAS_COMPUTE_32I = 72,
  CUBLAS_COMPUTE_32F_FAST_16F = 74, CUBLAS_COMPUTE_32F_FAST_16BF, CUBLAS_COMPUTE_32F_FAST_TF32 = 77
};
enum cublasLtEpilogue_t {
  CUBLASLT_EPILOGUE_DEFAULT = 1, CUBLASLT_EPILOGUE_RELU, CUBLASLT_EPILOGUE_BIAS = 4, CUBLASLT_EPILOGUE_RELU_BIAS = 6,
  CUBLASLT_EPILOGUE_GELU = 32, CUBLASLT_EPILOGUE_GELU_BIAS = 36, CUBLASLT_EPILOGUE_GELU_AUX = 160,
  CUBLASLT_EPILOGUE_GELU_AUX_BIAS = 164, CUBLASLT_EPILOGUE_DGELU = 192, CUBLASLT_EPILOGUE_DGELU_BGRAD = 208,
  CUBLASLT_EPILOGUE_BGRADA = 256, CUBLASLT_EPILOGUE_BGRADB = 512
};
enum cublasLtMatmulDescAttributes_t {
  CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, CUBLASLT_MATMUL_DESC_SCALE_TYPE, CUBLASLT_MATMUL_DESC_POINTER_MODE,
  CUBLASLT_MATMUL_DESC_TRANSA, CUBLASLT_MATMUL_DESC_TRANSB, CUBLASLT_MATMUL_DESC_EPILOGUE = 7,
  CUBLASLT_MATMUL_DESC_BIAS_POINTER, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER = 11,
  CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE = 26
};
enum cublasLtPointerMode_t {
  CUBLASLT_POINTER_MODE_HOST, CUBLASLT_POINTER_MODE_DEVICE, CUBLASLT_POINTER_MODE_DEVICE_VECTOR,
  CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_ZERO, CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST
};
enum cublasLtOrder_t {
  CUBLASLT_ORDER_COL, CUBLASLT_ORDER_ROW, CUBLASLT_ORDER_COL32, CUBLASLT_ORDER_COL4_4R2_8C, CUBLASLT_ORDER_COL32_2R_4R4
};
enum cublasLtMatrixLayoutAttribute_t {
  CUBLASLT_MATRIX_LAYOUT_ORDER = 1, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT = 5, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET
};
enum cublasLtMatmulPreferenceAttributes_t { CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES = 1 };
struct cublasLtMatmulAlgo_t { uint64_t data[8]; };
struct cublasLtMatmulHeuristicResult_t { cublasLtMatmulAlgo_t algo; size_t workspaceSize; cublasStatus_t state; };
struct lt_MatmulDesc { cublasLtEpilogue_t epilogue; void *bias, *auxiliary; };

#pragma GCC visibility push(hidden)

namespace lt {
// `sizes` are passed on so that one which overflowed on its way here is found.
template <class... Size> cublasStatus_t blas(const char* function, void* output, Size... sizes) {
  ask("not_checked", "cuBLAS", function, output, sizes...);
  return CUBLAS_STATUS_SUCCESS;
}
// `outputs` is an array of their addresses, on the device.
template <class... Size> cublasStatus_t blas_on_batches(const char* function, const void* outputs, Size... sizes) {
  ask("make_up_targets", outputs);
  return blas(function, nullptr, sizes...);
}
}  // namespace lt

#define LT_BLAS_CREATE(name) \
  template <class Handle, class... Setting> cublasStatus_t name(Handle* handle, Setting...) { \
    return cublasStatus_t(lt::give(handle, lt::new_handle<Handle>())); \
  }
#define LT_BLAS_SETTING(name) \
  template <class... Setting> cublasStatus_t name(Setting...) { return CUBLAS_STATUS_SUCCESS; }
LT_BLAS_CREATE(cublasCreate) LT_BLAS_CREATE(cublasLtCreate)
LT_BLAS_CREATE(cublasLtMatrixLayoutCreate) LT_BLAS_CREATE(cublasLtMatmulPreferenceCreate)
LT_BLAS_SETTING(cublasDestroy) LT_BLAS_SETTING(cublasSetStream) LT_BLAS_SETTING(cublasSetMathMode)
LT_BLAS_SETTING(cublasSetPointerMode) LT_BLAS_SETTING(cublasSetWorkspace) LT_BLAS_SETTING(cublasLtDestroy)
LT_BLAS_SETTING(cublasLoggerConfigure) LT_BLAS_SETTING(cublasSetAtomicsMode)
LT_BLAS_SETTING(cublasLtMatrixLayoutSetAttribute) LT_BLAS_SETTING(cublasLtMatrixLayoutDestroy)
LT_BLAS_SETTING(cublasLtMatmulPreferenceSetAttribute) LT_BLAS_SETTING(cublasLtMatmulPreferenceDestroy)
inline cublasStatus_t cublasGetStream(cublasHandle_t, cudaStream_t* stream) {
  return cublasStatus_t(lt::give(stream, nullptr));
}
inline cublasStatus_t cublasGetPointerMode(cublasHandle_t, cublasPointerMode_t* mode) {
  return cublasStatus_t(lt::give(mode, CUBLAS_POINTER_MODE_HOST));
}
inline cublasStatus_t cublasGetMathMode(cublasHandle_t, cublasMath_t* mode) {
  return cublasStatus_t(lt::give(mode, CUBLAS_DEFAULT_MATH));
}
inline cublasStatus_t cublasGetVersion(cublasHandle_t, int* version) {
  return cublasStatus_t(lt::give(version, CUBLAS_VERSION));
}
inline const char* cublasGetStatusString(cublasStatus_t status) { return status ? "failure" : "success"; }

#define LT_GEMM_START cublasHandle_t, cublasOperation_t, cublasOperation_t, int m, int n, int k
#define LT_BLAS_PRODUCTS(letter, T) \
  inline cublasStatus_t cublas##letter##gemm(LT_GEMM_START, const T*, const T*, int lda, const T*, int ldb, const T*, \
                                             T* c, int ldc) { \
    return lt::blas(__func__, c, m, n, k, lda, ldb, ldc); \
  } \
  inline cublasStatus_t cublas##letter##gemmStridedBatched(LT_GEMM_START, const T*, const T*, int lda, long long sa, \
      const T*, int ldb, long long sb, const T*, T* c, int ldc, long long sc, int batches) { \
    return lt::blas(__func__, c, m, n, k, lda, ldb, ldc, sa, sb, sc, batches); \
  }
#define LT_BLAS_VECTORS(letter, T) \
  inline cublasStatus_t cublas##letter##gemv(cublasHandle_t, cublasOperation_t, int m, int n, const T*, const T*, \
                                             int lda, const T*, int, const T*, T* y, int) { \
    return lt::blas(__func__, y, m, n, lda); \
  } \
  inline cublasStatus_t cublas##letter##axpy(cublasHandle_t, int n, const T*, const T*, int, T* y, int) { \
    return lt::blas(__func__, y, n); \
  } \
  inline cublasStatus_t cublas##letter##scal(cublasHandle_t, int n, const T*, T* x, int) { \
    return lt::blas(__func__, x, n); \
  }
LT_BLAS_PRODUCTS(S, float) LT_BLAS_PRODUCTS(D, double) LT_BLAS_PRODUCTS(H, __half)
LT_BLAS_VECTORS(S, float) LT_BLAS_VECTORS(D, double)

inline cublasStatus_t cublasGemmEx(LT_GEMM_START, const void*, const void*, cudaDataType, int lda, const void*,
                                   cudaDataType, int ldb, const void*, void* c, cudaDataType, int ldc, int, int) {
  return lt::blas(__func__, c, m, n, k, lda, ldb, ldc);
}
inline cublasStatus_t cublasGemmStridedBatchedEx(LT_GEMM_START, const void*, const void*, cudaDataType, int lda,
    long long sa, const void*, cudaDataType, int ldb, long long sb, const void*, void* c, cudaDataType, int ldc,
    long long sc, int batches, int, int) {
  return lt::blas(__func__, c, m, n, k, lda, ldb, ldc, sa, sb, sc, batches);
}

#define LT_BLAS_BATCHES(letter, T) \
  inline cublasStatus_t cublas##letter##gemmBatched(LT_GEMM_START, const T*, const T* const*, int lda, const T* const*, \
                                                    int ldb, const T*, T* const* c, int ldc, int batches) { \
    return lt::blas_on_batches(__func__, c, batches, m, n, k, lda, ldb, ldc); \
  } \
  inline cublasStatus_t cublas##letter##trsmBatched(cublasHandle_t, cublasSideMode_t, cublasFillMode_t, \
      cublasOperation_t, cublasDiagType_t, int m, int n, const T*, const T* const*, int lda, T* const* b, int ldb, \
      int batches) { \
    return lt::blas_on_batches(__func__, b, batches, m, n, lda, ldb); \
  }
LT_BLAS_BATCHES(S, float) LT_BLAS_BATCHES(D, double) LT_BLAS_BATCHES(H, __half)
inline cublasStatus_t cublasGemmBatchedEx(LT_GEMM_START, const void*, const void* const*, cudaDataType, int lda,
    const void* const*, cudaDataType, int ldb, const void*, void* const* c, cudaDataType, int ldc, int batches, int, int) {
  return lt::blas_on_batches(__func__, c, batches, m, n, k, lda, ldb, ldc);
}

// cuBLAS's header is in a wheel of 400 MB, so these stand for the declarations of its other common calls.
#define LT_BLAS_MISSING(name) \
  template <class... Argument> cublasStatus_t cublas##name(Argument...) { \
    lt::ask("unsupported", "cublas" #name); \
    return CUBLAS_STATUS_NOT_SUPPORTED; \
  }
#define LT_BLAS_MISSING_COMPLEX(name) LT_BLAS_MISSING(C##name) LT_BLAS_MISSING(Z##name)
#define LT_BLAS_MISSING_REAL(name) LT_BLAS_MISSING(S##name) LT_BLAS_MISSING(D##name)
#define LT_BLAS_MISSING_ALL(name) LT_BLAS_MISSING_REAL(name) LT_BLAS_MISSING_COMPLEX(name)
LT_BLAS_MISSING_COMPLEX(gemm) LT_BLAS_MISSING_COMPLEX(gemmStridedBatched) LT_BLAS_MISSING_COMPLEX(gemmBatched)
LT_BLAS_MISSING_COMPLEX(gemv) LT_BLAS_MISSING_COMPLEX(axpy) LT_BLAS_MISSING_COMPLEX(scal)
LT_BLAS_MISSING_REAL(dot) LT_BLAS_MISSING_REAL(nrm2) LT_BLAS_MISSING_REAL(asum) LT_BLAS_MISSING_REAL(ger)
LT_BLAS_MISSING_ALL(copy) LT_BLAS_MISSING_ALL(swap) LT_BLAS_MISSING_ALL(geam) LT_BLAS_MISSING_ALL(dgmm)
LT_BLAS_MISSING_ALL(trsm) LT_BLAS_MISSING_ALL(trsv) LT_BLAS_MISSING_ALL(trmm) LT_BLAS_MISSING_ALL(syrk)
LT_BLAS_MISSING_ALL(symm) LT_BLAS_MISSING_ALL(getrfBatched) LT_BLAS_MISSING_ALL(getriBatched)
LT_BLAS_MISSING_ALL(getrsBatched) LT_BLAS_MISSING(Isamax) LT_BLAS_MISSING(Idamax) LT_BLAS_MISSING(SgemmEx)
LT_BLAS_MISSING(DotEx) LT_BLAS_MISSING(AxpyEx) LT_BLAS_MISSING(ScalEx) LT_BLAS_MISSING(Nrm2Ex)
LT_BLAS_MISSING(SetVector) LT_BLAS_MISSING(GetVector) LT_BLAS_MISSING(SetMatrix) LT_BLAS_MISSING(GetMatrix)
LT_BLAS_MISSING(LtMatrixTransform) LT_BLAS_MISSING(LtMatmulDescGetAttribute)

// In cuBLAS, these are the functions, and the names without the suffix are macros.
#define cublasCreate_v2 cublasCreate
#define cublasDestroy_v2 cublasDestroy
#define cublasSetStream_v2 cublasSetStream
#define cublasGetStream_v2 cublasGetStream
#define cublasSetWorkspace_v2 cublasSetWorkspace
#define cublasSetPointerMode_v2 cublasSetPointerMode
#define cublasSgemm_v2 cublasSgemm
#define cublasDgemm_v2 cublasDgemm
#define cublasSgemv_v2 cublasSgemv
#define cublasSaxpy_v2 cublasSaxpy

inline cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* product, cublasComputeType_t, cudaDataType) {
  return cublasStatus_t(lt::give(product, new lt_MatmulDesc{}));
}
inline cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t product) {
  delete product;
  return CUBLAS_STATUS_SUCCESS;
}
inline cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t product, int which, const void* value, size_t) {
  if (which == CUBLASLT_MATMUL_DESC_EPILOGUE) product->epilogue = *(const cublasLtEpilogue_t*)value;
  if (which == CUBLASLT_MATMUL_DESC_BIAS_POINTER) product->bias = *(void* const*)value;
  if (which == CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER) product->auxiliary = *(void* const*)value;
  return CUBLAS_STATUS_SUCCESS;
}
inline cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t, void*, void*, void*, void*,
    cublasLtMatmulPreference_t, int, cublasLtMatmulHeuristicResult_t* results, int* count) {
  results[0] = {};
  return cublasStatus_t(lt::give(count, 1));
}
inline cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t product, const void*, const void*, void*,
    const void*, void*, const void*, const void*, void*, void* d, void*, const cublasLtMatmulAlgo_t*, void*,
    size_t workspace_size, cudaStream_t) {
  const cublasLtEpilogue_t epilogue = product->epilogue;
  if (epilogue >= CUBLASLT_EPILOGUE_DGELU_BGRAD) lt::blas(__func__, product->bias);
  if (epilogue == CUBLASLT_EPILOGUE_GELU_AUX || epilogue == CUBLASLT_EPILOGUE_GELU_AUX_BIAS) {
    lt::blas(__func__, product->auxiliary);
  }
  return lt::blas(__func__, d, workspace_size);
}

#define LT_NVTX(name) template <class... Argument> int name(Argument...) { return 0; }
LT_NVTX(nvtxRangePush) LT_NVTX(nvtxRangePushA) LT_NVTX(nvtxRangePop) LT_NVTX(nvtxMark) LT_NVTX(nvtxMarkA)
LT_NVTX(nvtxNameCudaStreamA) LT_NVTX(nvtxNameCudaEventA)

#pragma GCC visibility pop
