"""Which of the ten classes an upstream's answer has, and what to tell a model about it. Start at `classify`."""
