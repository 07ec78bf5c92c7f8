from interests.cli import main

main()
