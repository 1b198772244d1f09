from goppi.cli.main import main

main()
