from minimtvc.cli import main

main()
