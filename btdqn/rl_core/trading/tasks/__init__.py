"""The tasks: how an action becomes a target. No code outside this folder asks which task it is."""
