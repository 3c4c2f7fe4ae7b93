"""The `quantry` command. Heavy imports wait until a command needs them."""
