"""Takes one kernel, with all that it reaches, out of a file that does not compile as a whole."""
