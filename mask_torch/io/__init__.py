"""Reading sequences from files, and writing results.

Each part imports only from those before it:

    options.py    the user's choices
    base/         bytes, limits, numbers, and the checks of a result
    tables/       cells -> named columns -> roles -> sequences
    formats/      one file format a module: bytes -> a table, or sequences
    parts/        folders, archives, file names and labels -> one data set
    read.py, frames.py    the public readers
"""
