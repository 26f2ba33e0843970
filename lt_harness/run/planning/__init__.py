"""Forecasts each case's bytes and where it would run, from dry runs alone."""
