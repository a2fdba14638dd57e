"""One module per output format. Renderers only format."""
