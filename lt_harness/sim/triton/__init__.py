"""The front end for Triton: from its own IR, called TTIR, to the IR of sim."""
