"""The engine: prepare, propose, polish, verify."""
