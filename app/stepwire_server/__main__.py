from stepwire_server.cli import main

main(prog_name="stepwire")
