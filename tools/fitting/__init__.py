"""What tools/fit.py runs. A module for a family of functions has `definitions()`, which yields the items of one file."""
