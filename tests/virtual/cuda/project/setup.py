import torch
from setuptools import setup
from torch.utils.cpp_extension import CUDA_HOME, BuildExtension, CUDAExtension

extensions = []
if torch.cuda.is_available() and CUDA_HOME:
    flags = {"cxx": ["-O3"], "nvcc": ["-O3", "-gencode", "arch=compute_80,code=sm_80", "-DTHREADS=256"]}
    extensions.append(CUDAExtension("scaling._C", ["binding.cpp", "kernels.cu"], extra_compile_args=flags))

setup(name="scaling", packages=["scaling"], ext_modules=extensions, cmdclass={"build_ext": BuildExtension})
