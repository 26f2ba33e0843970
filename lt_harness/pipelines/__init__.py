"""Does the whole job of a command, by tying running, storing, comparing and reporting together."""
