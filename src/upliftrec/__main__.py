from upliftrec.cli import main

main()
