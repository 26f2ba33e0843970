// A whole program also has CUB's device-wide algorithms and its iterators.
#pragma once
#pragma clang system_header

#include <lt_hosted.h>
#include_next <cub/cub.cuh>

#include <cub/iterator/arg_index_input_iterator.cuh>
#include <cub/iterator/constant_input_iterator.cuh>
#include <cub/iterator/counting_input_iterator.cuh>
#include <cub/iterator/discard_output_iterator.cuh>
#include <cub/iterator/transform_input_iterator.cuh>
#include <lt_cub_algorithms.h>
