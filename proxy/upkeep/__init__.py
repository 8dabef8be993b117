"""The work that no request asks for: jobs, the lease, idle runs, retention, and what follows a restore."""
