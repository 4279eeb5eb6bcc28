from neural_bridge.cli import main

main()
