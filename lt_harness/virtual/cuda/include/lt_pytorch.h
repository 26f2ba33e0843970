// What nearly every extension includes. It is precompiled, since PyTorch's headers take half a minute to read.
#include <lt_hosted.h>

#include <torch/extension.h>
#include <torch/script.h>

#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>
