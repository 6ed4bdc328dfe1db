import sys

from fleetfeed.cli import main

sys.exit(main())
