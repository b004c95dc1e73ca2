"""Reading datasets from files, folders and tables in memory, and writing tables of results."""
