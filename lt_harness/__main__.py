from lt_harness.commands import main

main(prog_name="lt-harness")
