from quantry.cli.main import main

main()
