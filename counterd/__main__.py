from counterd.cli.start import main

main()
