from amsrecord._cli import main

main(prog_name="amsrecord")
