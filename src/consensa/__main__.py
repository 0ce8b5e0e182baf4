import sys

from consensa.cli import main

sys.exit(main())
