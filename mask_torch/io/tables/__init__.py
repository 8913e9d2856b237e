"""From a table to sequences: header, roles, layout and times."""
