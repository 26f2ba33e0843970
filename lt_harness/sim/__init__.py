"""The sim device: it interprets a kernel's LLVM IR at the GPU's geometry, on virtual tensors, checking each step."""
