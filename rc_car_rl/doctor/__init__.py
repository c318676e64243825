"""The checks that `doctor` makes before a drive."""
