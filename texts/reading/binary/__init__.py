"""Files that are not text: archives, workbooks and Parquet."""
