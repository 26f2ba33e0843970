"""Spreads a run over this machine's GPUs and cores and a Dask cluster, and finishes one that was interrupted."""
