"""Read CSV, TSV, workbooks, JSON lines and Parquet; write CSV, JSON lines and xlsx."""
