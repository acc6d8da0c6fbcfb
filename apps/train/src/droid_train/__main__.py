"""For `torchrun -m droid_train`."""

from droid_train.cli import main

raise SystemExit(main())
