import sys

from shapeprop.cli import main

sys.exit(main())
