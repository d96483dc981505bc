from splicer.cli import main

main()
