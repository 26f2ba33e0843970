// cuBLAS, cuBLASLt and NVTX, and the names that PyTorch's headers need of cuSPARSE and cuSOLVER.
// A closed library's work is named as not checked, and what it would write becomes unknown.
#pragma once
#pragma clang system_header

#include <cuda_bf16.h>

#define CUBLAS_VERSION 120400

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
enum cublasLtMatrixLayoutAttribute_t {
  CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT = 5, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET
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
LT_BLAS_SETTING(cublasLtMatrixLayoutSetAttribute) LT_BLAS_SETTING(cublasLtMatrixLayoutDestroy)
LT_BLAS_SETTING(cublasLtMatmulPreferenceSetAttribute) LT_BLAS_SETTING(cublasLtMatmulPreferenceDestroy)
inline cublasStatus_t cublasGetStream(cublasHandle_t, cudaStream_t* stream) {
  return cublasStatus_t(lt::give(stream, nullptr));
}
inline cublasStatus_t cublasGetPointerMode(cublasHandle_t, cublasPointerMode_t* mode) {
  return cublasStatus_t(lt::give(mode, CUBLAS_POINTER_MODE_HOST));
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
