"""Renderers. Each takes a table that is already judged, and only lays it out."""
