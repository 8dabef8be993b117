"""The pages at `/ui`, for approvers and operators."""
