"""How a process ended. Its last facts go into `deaths`, and at most one finding comes out."""
