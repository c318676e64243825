"""The networks of ``model/`` again, in NumPy and forward only. Every driver runs these.

Each class has a namesake in ``model/``, which explains it and takes its constants from here. A
property test holds the two to the same answers.
"""
