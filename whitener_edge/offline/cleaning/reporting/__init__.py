"""The report and the table of `clean`. Both are made from the finished outputs."""
