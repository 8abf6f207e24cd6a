from tagbed.cli import main

main()
