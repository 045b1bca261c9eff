"""The defences, and the runtime that turns a stored model into decisions."""
