from autograd_clinic.commands.main import main

raise SystemExit(main())
