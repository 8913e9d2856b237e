"""Several files as one data set: folders, archives, file names and a table of labels."""
