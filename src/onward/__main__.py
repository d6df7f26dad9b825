from onward.cli.main import main

main()
