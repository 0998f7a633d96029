"""Long statistical checks, and the recordings of grf that they and the tests compare with."""
