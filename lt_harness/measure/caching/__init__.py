"""A model of PyTorch's caching allocator, after c10/cuda/CUDACachingAllocator.cpp. It handles addresses, not memory."""
