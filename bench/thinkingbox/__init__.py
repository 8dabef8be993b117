"""ThinkingBox's benchmark tasks as tasks of ours. They are for evaluation only."""
