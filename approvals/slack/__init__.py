"""Requests as Slack messages, kept up to date; and clicks on their buttons."""
