"""The pipelines behind the commands, each a short list of calls."""
