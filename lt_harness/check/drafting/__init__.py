"""Lists the kernels of a CUDA file, and drafts a launch file for one."""
