import sys

from qinglong.cli.main import main

sys.exit(main())
