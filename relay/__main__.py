from relay.frontends.cli import main

main()
