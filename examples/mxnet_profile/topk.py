"""MXNet's own topk, as in the review: python topk.py both|indices|value. It knows nothing of lt-harness."""

import sys

import mxnet as mx

context = mx.gpu() if mx.context.num_gpus() else mx.cpu()
values = mx.nd.random.uniform(shape=(4096, 8192), ctx=context)
for _ in range(3):
    mx.nd.topk(values, k=5, ret_typ=sys.argv[1])
    mx.nd.waitall()
wide = mx.runtime.Features().is_enabled("INT64_TENSOR_SIZE")
print(f"MXNet {mx.__version__}, {'int64' if wide else 'int32'} build, on {context}")
