from nlg_optverify.cli.main import main

main()
