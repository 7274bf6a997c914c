"""The functions of the Python interface. They work out what a user's argument means, and call the parts."""
