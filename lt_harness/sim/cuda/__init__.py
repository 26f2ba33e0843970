"""The CUDA front end: clang compiles a kernel, and its LLVM IR is read."""
