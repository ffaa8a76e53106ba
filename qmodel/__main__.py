from qmodel.cli import main

raise SystemExit(main())
