from lt_harness.cli import main

main(prog_name="lt-harness")
