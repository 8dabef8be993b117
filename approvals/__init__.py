"""An approval's life, webhooks and Slack. Commits a decision and its jobs; never calls the proxy."""
