import sys

from _shapeprop_command import main

sys.exit(main())
