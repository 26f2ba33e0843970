"""What users declare: operators, kernels, inputs and cases."""
