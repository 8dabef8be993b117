"""The HTTP API for hosts, approvers and operators."""
