"""The live page. Its numbers all come from `builder.plan`, and its lessons from `builder.classroom`."""
