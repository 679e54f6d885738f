from vfl.commands import main

main()
