import sys

from convlet.cli import main

sys.exit(main())
