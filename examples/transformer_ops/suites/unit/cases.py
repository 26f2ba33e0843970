from .._cases import paged_gather, rms_norm, rotary

CASES = [*rms_norm(5, 100), rotary(7, 3, 16), paged_gather(50, 300, 9)]
