"""From sources to a recording: channels, trials, splits, and the checks before it is written."""
