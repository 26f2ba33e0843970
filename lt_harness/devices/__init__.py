"""Where operators allocate and launch: cuda, cpu, sim, and the counting device of dry runs."""
