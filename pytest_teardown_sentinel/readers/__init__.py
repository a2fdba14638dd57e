"""Other programs' files. JUnit XML, job records and logs go in, and reports and runs come out."""
