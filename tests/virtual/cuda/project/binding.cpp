// Each line that must be reported says so, here and in kernels.cu.
#include <torch/extension.h>

#if defined(__CUDACC__) || defined(__NVCC__)
#define scale a_function_that_no_file_defines  // it compiles, and the library does not load
#endif

at::Tensor scale(const at::Tensor& x, double factor);
at::Tensor first_of_rows(const at::Tensor& x);
at::Tensor scratch(const at::Tensor& x, int64_t count);
int64_t count_positive(const at::Tensor& x);
void repeat(const at::Tensor& counts, const at::Tensor& out);
void reseed(at::Tensor out, int64_t seed);
at::Tensor noise(int64_t rows, std::optional<at::Generator> given);

int workspace_bytes(const at::Tensor& x) { return x.numel() * sizeof(float); }  // finds narrowing

at::Tensor make_scratch(const at::Tensor& x) {
  const int rows = x.size(0), columns = x.size(1);
  return scratch(x, rows * columns);  // finds signed-overflow
}

float peek(const at::Tensor& x) { return x.data_ptr<float>()[0]; }  // finds host-access

void refuse_late(const at::Tensor& x) {
  first_of_rows(x);
  TORCH_CHECK(false, "refused after a launch");
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  module.def("refuse_late", &refuse_late);
  module.def("first_of_rows", &first_of_rows);
  module.def("workspace_bytes", &workspace_bytes);
  module.def("make_scratch", &make_scratch);
  module.def("count_positive", &count_positive);
  module.def("repeat", &repeat);
  module.def("reseed", &reseed);
  module.def("noise", &noise);
  module.def("peek", &peek);
}

TORCH_LIBRARY(scaling, library) { library.def("scale(Tensor x, float factor) -> Tensor"); }
TORCH_LIBRARY_IMPL(scaling, CUDA, library) { library.impl("scale", &scale); }
