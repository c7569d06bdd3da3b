from pcreg_ros.cli import main

main()
