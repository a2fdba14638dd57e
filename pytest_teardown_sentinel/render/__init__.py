"""One module for each output format. A `Report` goes in, and text comes out. They only format."""
