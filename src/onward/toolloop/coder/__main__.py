from onward.toolloop.coder.process import main

main()
