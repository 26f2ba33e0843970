from .._cases import paged_gather, rms_norm, rotary

# Each has offsets past 2^32. The queries have fewer than 2^31 elements, but lie three times as far apart.
CASES = [*rms_norm(2**20 + 1, 4096), rotary(350_000, 32, 128), paged_gather(2**19, 2**14, 1000)]
