from mrisbl.cli.main import main

main()
