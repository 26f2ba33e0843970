from .._networks import lenet, lenet_backward, vocabulary

CASES = [
    lenet("batch-2", 2, "float32"),
    lenet_backward("batch-2", 2, "float32"),
    vocabulary("narrow", (2, 3), "float32", width=8),
    vocabulary("small", (3, 7), "float16", words=1001, width=96),
]
