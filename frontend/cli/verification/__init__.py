"""The parts of ``convert --verify``: what is fed, what is expected, and what runs the file."""
