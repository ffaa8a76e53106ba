"""The yardstick: how well the learner does, with no option, on public logs and generated worlds."""
