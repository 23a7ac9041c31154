"""The exact search for a text's strings. `entry` holds its calls."""
